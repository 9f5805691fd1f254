"""Moves stored tensors to a GPU without making the host wait for it."""

from functools import cache

import torch
from torch import Tensor


def moved(tensor: Tensor, device: str) -> Tensor:
    """The host runs ahead of the GPU, so a bag travels on its own stream while the steps before it still compute."""
    if device != "cuda" or tensor.is_cuda:
        return tensor.to(device)
    computing, copying = torch.cuda.current_stream(), _copying_stream()
    with torch.cuda.stream(copying):
        arrived = tensor.pin_memory().to(device, non_blocking=True)
    computing.wait_stream(copying)
    arrived.record_stream(computing)
    return arrived


def room_for_features(device: str, share: float) -> float:
    """In bytes. Half of a trial's share of the GPU is left for its steps."""
    if device != "cuda":
        return 0
    free, total = torch.cuda.mem_get_info()
    used = torch.cuda.memory_allocated()
    return min(share * total, free + torch.cuda.memory_reserved()) / 2 - used


@cache
def _copying_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()
