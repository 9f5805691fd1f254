"""Dropout that draws few random numbers."""

import torch
from torch import Tensor, nn


class Dropout(nn.Module):
    """On a CPU, cuts each 64-bit random word into several masks, which rounds `p` to a multiple of 2⁻¹⁶."""

    def __init__(self, p: float) -> None:
        super().__init__()
        if not 0 <= p <= 0.99:
            raise ValueError(f"dropout must be from 0 to 0.99, not {p}")
        self.p = p

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or self.p == 0:
            return x
        if not x.is_cpu:
            return nn.functional.dropout(x, self.p)
        piece = torch.int8 if (self.p * 256).is_integer() else torch.int16
        levels = 256**piece.itemsize
        dropped = round(self.p * levels)
        words = torch.empty(-(-x.numel() * piece.itemsize // 8), dtype=torch.int64).random_(-(2**63), None)
        draws = words.view(piece)[: x.numel()].view(x.shape)
        # Comparing in place leaves integers, which convert to floats much faster than booleans do.
        kept = draws.ge_(dropped - levels // 2).to(x.dtype)
        return (x * kept).mul_(levels / (levels - dropped))
