"""Plain dot-product attention, on [heads, tokens, width]. The queries come scaled."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from milbench.nn.blocks import map_blocks

# Beyond this many scores, heads take turns and their scores are computed again in the backward pass.
STORED_SCORES = 48 * 2**20


def attend(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None = None) -> Tensor:
    """softmax(queries keysᵀ + bias) values, with one bias for all heads."""
    if queries.is_cpu and queries.dtype == torch.bfloat16:
        # The fused CPU kernel takes three times as long as two bfloat16 products.
        return _with_attention(torch.matmul, queries, keys, values.contiguous(), bias)
    return nn.functional.scaled_dot_product_attention(queries[None], keys[None], values[None], bias, scale=1.0)[0]


def blend_attention(queries: Tensor, keys: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
    """weights softmax(queries keysᵀ + bias), for weights [heads, rows, queries]."""
    return _with_attention(lambda attention, weights: weights @ attention, queries, keys, weights, bias)


def _with_attention(
    combine: Callable[[Tensor, Tensor], Tensor], queries: Tensor, keys: Tensor, other: Tensor, bias: Tensor | None
) -> Tensor:
    def some_heads(queries: Tensor, keys: Tensor, other: Tensor) -> Tensor:
        scores = queries @ keys.mT if bias is None else torch.baddbmm(bias, queries, keys.mT)
        return combine(scores.softmax(-1), other)

    fitting = STORED_SCORES // (queries.shape[1] * keys.shape[1])
    return map_blocks(some_heads, queries, keys, other, rows=max(fitting // 16, 1), whole_up_to=fitting)
