"""For the steps that bfloat16 would spoil."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor


def widen(tensor: Tensor) -> Tensor:
    """At least float32; float64 stays as it is."""
    return tensor.float() if tensor.element_size() < 4 else tensor


def full_precision(like: Tensor) -> AbstractContextManager[object]:
    """Suspends mixed precision on the device of `like`."""
    device = like.device.type
    return torch.autocast(device, enabled=False) if torch.is_autocast_enabled(device) else nullcontext()
