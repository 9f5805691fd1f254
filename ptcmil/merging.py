"""Each cluster's patches to one prototype."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from milbench.nn import full_precision, widen

LOG_EPSILON = math.log(1e-6)


class Merge(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.score = nn.Linear(width, 1)

    def forward(self, tokens: Tensor, members: Tensor) -> tuple[Tensor, Tensor]:
        """The prototypes [clusters, width], and the tokens' scores [clusters, tokens], -inf outside a cluster."""
        with full_precision(tokens):
            tokens = self.norm(widen(tokens))
            scores = torch.where(members, self.score(tokens).T, -math.inf)
            # The authors' w / (Σ w + 1e-6) is a softmax with one more entry. It cannot overflow,
            # and it leaves an empty cluster's prototype at zero.
            weights = pad(scores, (0, 1), value=LOG_EPSILON).softmax(1)[:, :-1]
            return weights @ tokens, scores
