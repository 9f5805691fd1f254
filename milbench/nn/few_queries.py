"""Multi-head attention from a few queries to many rows, without forming the rows' keys or values."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from milbench.nn.precision import full_precision, widen


def attend_few(
    queries: Tensor,
    rows: Tensor,
    heads: int,
    key_weight: Tensor,
    value_weight: Tensor,
    value_bias: Tensor,
    *,
    first_maps: tuple[nn.Linear, nn.Linear] | None = None,
    dropout: Callable[[Tensor], Tensor] | None = None,
) -> tuple[Tensor, Tensor]:
    """Projected queries [n, width] and rows [N, channels] to the joined heads [n, width] and their attention.

    Each head's query is pulled back through the key map and scored against the rows themselves, and the value
    map is applied after pooling. A key bias would cancel in the softmax. `first_maps` are a key and a value
    layer that the rows pass before those maps. The attention [heads, n, N] is that before `dropout`.
    """
    n, head_dim = len(queries), queries.shape[1] // heads
    # Only the two products with the rows gain from mixed precision; elsewhere, casting a weight costs more.
    with full_precision(rows):
        by_head = widen(queries).view(n, heads, head_dim).transpose(0, 1) * head_dim**-0.5
        probes = torch.bmm(by_head, key_weight.view(heads, head_dim, -1)).flatten(0, 1)
        if first_maps is not None:
            probes = probes @ first_maps[0].weight
    attention = widen(probes @ rows.T).softmax(-1)
    weights = attention if dropout is None else dropout(attention)
    pooled = widen(weights @ rows)
    with full_precision(rows):
        # After dropout the weights no longer sum to one, so each bias counts by their sum.
        mass = weights.sum(-1, keepdim=True)
        if first_maps is not None:
            pooled = torch.addmm(mass * first_maps[1].bias, pooled, first_maps[1].weight.T)
        # With the weight on the left, its gradient comes out contiguous.
        mixed = torch.baddbmm(
            value_bias.view(heads, head_dim, 1) * mass.view(heads, 1, n),
            value_weight.view(heads, head_dim, -1),
            pooled.view(heads, n, -1).mT,
        )
    return mixed.flatten(0, 1).T, attention.view(heads, n, -1)
