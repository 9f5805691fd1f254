"""The iterated pseudo-inverse of Nyström attention, applied without being formed."""

import torch
from torch import Tensor

ITERATIONS = 6


def apply_inverse(matrix: Tensor, scale: Tensor, rows: Tensor) -> Tensor:
    """Z rows, for matrices A [batch, m, m] and rows [batch, m, width].

    Z is what six steps of Z ← ¼ Z (13 I - AZ (15 I - AZ (7 I - AZ))) make of Aᵀ / scale. They do not
    converge, so their number is part of the model. In terms of the residual E = I - ZA, a step is
    Z ← (I + E + E² + ¼ E³) Z and E ← ¼ (3 E³ + E⁴): two square products in place of four.
    """
    start = matrix.mT / scale
    identity = torch.eye(matrix.shape[-1], dtype=matrix.dtype, device=matrix.device)
    residual = torch.baddbmm(identity, start, matrix, alpha=-1)
    rows = torch.bmm(start, rows)
    for step in range(ITERATIONS):
        square = torch.bmm(residual, residual)
        once = torch.bmm(residual, rows)
        rows = torch.baddbmm(rows + once, square, rows.add(once, alpha=0.25))
        if step < ITERATIONS - 1:
            residual = torch.bmm(square, residual.lerp(square, 0.25))
    return rows
