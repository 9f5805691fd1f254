"""Plain dot-product attention."""

import torch
from torch import Tensor, nn


def attend(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None = None) -> Tensor:
    """softmax(queries keysᵀ + bias) values, on [heads, tokens, width]. The queries come scaled."""
    if queries.is_cpu and queries.dtype == torch.bfloat16:
        # The fused CPU kernel takes three times as long as two bfloat16 products.
        scores = queries @ keys.mT if bias is None else torch.baddbmm(bias, queries, keys.mT)
        return scores.softmax(-1) @ values
    return nn.functional.scaled_dot_product_attention(queries[None], keys[None], values[None], bias, scale=1.0)[0]
