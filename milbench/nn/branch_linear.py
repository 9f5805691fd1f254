"""Several linear layers side by side."""

import torch
from torch import Tensor, nn


class BranchLinear(nn.Module):
    """A linear layer of its own for each row: [branches, in_dim] to [branches, out_dim]."""

    def __init__(self, branches: int, in_dim: int, out_dim: int) -> None:
        super().__init__()
        bound = in_dim**-0.5
        self.weight = nn.Parameter(torch.empty(branches, out_dim, in_dim).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(branches, out_dim).uniform_(-bound, bound))

    def forward(self, rows: Tensor) -> Tensor:
        return torch.baddbmm(self.bias[..., None], self.weight, rows[..., None]).squeeze(-1)
