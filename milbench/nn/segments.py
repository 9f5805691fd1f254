"""How Nyström attention cuts a sequence into landmarks.

Zero rows go in front of the sequence until the number of landmarks divides its length, and none is masked.
The landmarks that hold only padding are identical, so a few of them, each with a multiplicity, stand for all.
That is exact, and shrinks the pseudo-inverse of a short sequence to about as many rows as it has tokens.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from milbench.nn.precision import widen

# In bfloat16, landmarks are kept in multiples of this: a CPU compiles a kernel for each new shape of a product.
BFLOAT16_GRAIN = 16


class Segments(NamedTuple):
    kept: int  # landmarks, the empty ones first
    length: int  # tokens in each
    empty: int  # kept landmarks that hold only padding
    share: float  # how many each of those stands for

    def pad(self, rows: Tensor, dim: int = 0) -> Tensor:
        """A contiguous copy, with zero rows in front."""
        shape = list(rows.shape)
        shape[dim] = self.kept * self.length - shape[dim]
        return torch.cat([rows.new_zeros(shape), rows], dim)

    def means(self, padded: Tensor) -> Tensor:
        """Rows [..., kept * length, width] to landmarks. The gradient of `mean` would divide every row."""
        if self.length == 1:
            return padded
        # CUDA's autocast widens a sum.
        return (padded.unflatten(-2, (self.kept, -1)).sum(-2) / self.length).to(padded.dtype)

    def multiplicity(self, like: Tensor) -> Tensor:
        """[1, kept], in float32 or better."""
        multiplicity = widen(like.new_ones(1, self.kept))
        multiplicity[:, : self.empty].fill_(self.share)
        return multiplicity

    def bias(self, keys: Tensor) -> Tensor | None:
        """What the multiplicities add to scores against keys [..., rows, width], be they landmarks or tokens."""
        if self.share == 1:
            return None
        bias = keys.new_zeros(1, keys.shape[-2])
        bias[:, : self.empty * keys.shape[-2] // self.kept].fill_(math.log(self.share))
        return bias


def cut(n: int, landmarks: int, dtype: torch.dtype, at_least: int = 0) -> Segments:
    """Keeps as few of the empty landmarks as it may."""
    length = -(-n // landmarks)
    filled = -(-n // length)
    kept = max(filled + 1, at_least)
    kept = min(kept + -kept % BFLOAT16_GRAIN if dtype.itemsize < 4 else kept, landmarks)
    return Segments(kept, length, kept - filled, (landmarks - filled) / (kept - filled) if kept > filled else 1)
