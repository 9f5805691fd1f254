"""Attention scores and attention pooling."""

import torch
from torch import Tensor, nn

from milbench.nn.dropout import Dropout
from milbench.nn.precision import widen


class GatedAttention(nn.Module):
    """Ilse et al.'s gated scores: rows [N, width] to scores [N, branches], before any softmax."""

    def __init__(self, width: int, hidden: int, branches: int = 1, dropout: float = 0.0) -> None:
        super().__init__()
        self.tanh = nn.Linear(width, hidden)
        self.gate = nn.Linear(width, hidden)
        self.score = nn.Linear(hidden, branches)
        # Independent masks on two factors are one mask on their product.
        self.dropout = Dropout(1 - (1 - dropout) ** 2)

    def forward(self, rows: Tensor) -> Tensor:
        return self.score(self.dropout(self.tanh(rows).tanh_() * self.gate(rows).sigmoid_()))


def attention_pool(scores: Tensor, rows: Tensor) -> Tensor:
    """Scores [N, branches] and rows [N, width] to each branch's softmax-weighted mean [branches, width]."""
    return widen(scores).T.softmax(-1) @ rows


def attend(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None = None) -> Tensor:
    """softmax(queries keysᵀ + bias) values, on [heads, tokens, width]. The queries come scaled."""
    if queries.is_cpu and queries.dtype == torch.bfloat16:
        # The fused CPU kernel takes three times as long as two bfloat16 products.
        scores = queries @ keys.mT if bias is None else torch.baddbmm(bias, queries, keys.mT)
        return scores.softmax(-1) @ values
    return nn.functional.scaled_dot_product_attention(queries[None], keys[None], values[None], bias, scale=1.0)[0]
