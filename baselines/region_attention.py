"""RRT-MIL's two layers: attention within regions of the bag, and across them."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, pad

from milbench.nn import Dropout, attend, full_precision, token_conv, widen

ATTENTION_DROPOUT = 0.1


class Regions:
    """Lays `patches` rows out in a square, line by line, and cuts it into `per_side`² square tiles.

    Zero rows fill the square. A band of tiles that holds nothing else is left out.
    """

    def __init__(self, patches: int, per_side: int) -> None:
        self.patches, self.per_side = patches, per_side
        self.side = -(-(math.isqrt(patches - 1) + 1) // per_side)

    def split(self, rows: Tensor) -> Tensor:
        """Rows [N, width] to tiles [tiles, side², width]."""
        padded = pad(rows, (0, 0, 0, -self.patches % (self.per_side * self.side**2)))
        lines = padded.view(-1, self.side, self.per_side, self.side, rows.shape[1])
        return lines.transpose(1, 2).reshape(-1, self.side**2, rows.shape[1])

    def merge(self, tiles: Tensor) -> Tensor:
        """The inverse of `split`. Whatever follows the first two axes is flattened."""
        bands = tiles.unflatten(1, (self.side, self.side)).unflatten(0, (-1, self.per_side))
        return bands.transpose(1, 2).reshape(len(tiles) * self.side**2, -1)[: self.patches]


class RegionLayer(nn.Module):
    """What the two layers share. Both start with a LayerNorm and add their own residual."""

    def __init__(self, width: int, heads: int, per_side: int) -> None:
        super().__init__()
        self.heads, self.per_side = heads, per_side
        self.norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)
        self.dropout = Dropout(ATTENTION_DROPOUT)

    def _attend(self, sequences: Tensor, kernels: Tensor | None = None) -> Tensor:
        """Self-attention in each of the sequences [batch, n, width], giving [batch, n, heads, head width]."""
        batch, n, _ = sequences.shape
        queries, keys, values = self.qkv(sequences).view(batch, n, 3, self.heads, -1).unbind(2)
        queries = queries * queries.shape[-1] ** -0.5
        if kernels is not None:
            # The scores are linear in the queries, so convolving these convolves them.
            queries = queries + token_conv(queries, kernels)
        by_head = [tensor.transpose(1, 2).flatten(0, 1) for tensor in (queries, keys, values)]
        return attend(*by_head).unflatten(0, (batch, self.heads)).transpose(1, 2)


class WithinRegions(RegionLayer):
    def __init__(self, width: int, heads: int, per_side: int, kernel_size: int) -> None:
        super().__init__(width, heads, per_side)
        # Only holds a kernel per head. Its bias cancels in the softmax, and is kept for the authors' weights.
        self.position = nn.Linear(kernel_size, heads)

    def forward(self, patches: Tensor) -> Tensor:
        regions = Regions(len(patches), self.per_side)
        normed = self.norm(patches)
        if regions.side == 1:
            # A patch alone in its region attends to itself, whatever its query and key.
            values = slice(2 * self.out.in_features, None)
            mixed = linear(normed, self.qkv.weight[values], self.qkv.bias[values])
            mixed = _with_zero_gradients(mixed, [self.position.weight])
        else:
            mixed = regions.merge(self._attend(regions.split(normed), self.position.weight))
        return patches + self.dropout(self.out(mixed))


class AcrossRegions(RegionLayer):
    def __init__(self, width: int, heads: int, per_side: int, representatives: int) -> None:
        super().__init__(width, heads, per_side)
        bound = representatives**-0.5
        self.router = nn.Parameter(torch.empty(width, representatives).uniform_(-bound, bound))

    def forward(self, patches: Tensor) -> Tensor:
        regions = Regions(len(patches), self.per_side)
        if regions.side == 1:
            # A patch alone in its region has the region's lowest affinity, and so receives nothing.
            return _with_zero_gradients(patches, self.parameters())
        tiles = regions.split(self.norm(patches))
        with full_precision(tiles):
            affinity = (widen(tiles) @ self.router).mT.contiguous()  # [tiles, representatives, side²]
        pooled = affinity.softmax(2) @ tiles
        # The tiles that were left out have zero representatives, which the others do attend to.
        pooled = pad(pooled.transpose(0, 1), (0, 0, 0, self.per_side**2 - len(tiles)))
        messages = self.dropout(self.out(self._attend(pooled)[:, : len(tiles)].flatten(2)))
        lowest, highest = affinity.amin(2, keepdim=True), affinity.amax(2, keepdim=True)
        shares = affinity.softmax(1) * (affinity - lowest) / (highest - lowest + 1e-8)
        return patches + regions.merge(shares.mT @ messages.transpose(0, 1))


def _with_zero_gradients(rows: Tensor, skipped: Iterable[Tensor]) -> Tensor:
    """Skipped weights need a zero gradient: with none, Adam would neither decay them nor spend their momentum."""
    if not torch.is_grad_enabled():
        return rows
    return rows + torch.cat([weight.flatten()[:0] for weight in skipped]).sum()
