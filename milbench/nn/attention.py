"""Attention scores and attention pooling."""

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
