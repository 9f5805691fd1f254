"""Bounds the memory of a training step on a large bag, by working through it in blocks."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint


def recomputed[Result](function: Callable[..., Result], *inputs: Tensor) -> Result:
    """Keeps only the inputs, and runs `function` again in the backward pass. It must draw nothing random."""
    if not torch.is_grad_enabled():
        return function(*inputs)
    return checkpoint(function, *inputs, use_reentrant=False, preserve_rng_state=False)


def map_blocks(function: Callable[..., Tensor], *inputs: Tensor, rows: int, whole_up_to: int) -> Tensor:
    """`function(*inputs)`, for one that treats each row on its own.

    Inputs of more than `whole_up_to` rows go through it `rows` at a time, and are `recomputed`.
    """
    if len(inputs[0]) <= whole_up_to:
        return function(*inputs)
    blocks = zip(*(tensor.split(rows) for tensor in inputs), strict=True)
    return torch.cat([recomputed(function, *block) for block in blocks])
