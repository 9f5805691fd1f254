"""Attention scores from a two-layer perceptron."""

from torch import Tensor, nn


class UngatedAttention(nn.Module):
    """Ilse et al.'s plain scores: rows [N, width] to scores [N, 1], before any softmax."""

    def __init__(self, width: int, hidden: int, activation: nn.Module, bias: bool = True) -> None:
        super().__init__()
        self.hidden = nn.Linear(width, hidden, bias=bias)
        self.activation = activation
        self.score = nn.Linear(hidden, 1, bias=bias)

    def forward(self, rows: Tensor) -> Tensor:
        return self.score(self.activation(self.hidden(rows)))
