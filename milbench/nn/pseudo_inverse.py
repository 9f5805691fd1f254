"""The iterated pseudo-inverse of Nyström attention.

For matrices A [batch, m, m], Z is what six steps of Z ← ¼ Z (13 I - AZ (15 I - AZ (7 I - AZ))) make of
Aᵀ / scale. They do not converge, so their number is part of the model. In terms of the residual E = I - ZA,
a step is Z ← (I + E + E² + ¼ E³) Z and E ← ¼ (3 E³ + E⁴). Without forming Z, that takes two square products
in place of four. The work is done in the precision of the rows [batch, m, width] that Z is applied to.
"""

import torch
from torch import Tensor, baddbmm, bmm

ITERATIONS = 6
# A step that does not renew E from Z triples the rounding error in it. bfloat16 bears that only twice.
FORMED_STEPS_IN_BFLOAT16 = 4


def apply_inverse(matrix: Tensor, scale: Tensor, rows: Tensor) -> Tensor:
    """Z rows."""
    inverse, residual, steps_left = _formed_steps(matrix, scale, rows.dtype)
    rows = bmm(inverse, rows)
    for _ in range(steps_left - 1):
        square, once = bmm(residual, residual), bmm(residual, rows)
        rows = baddbmm(rows + once, square, rows.add(once, alpha=0.25))
        residual = _next_residual(residual, square)
    return baddbmm(rows, residual, baddbmm(rows, residual, baddbmm(rows, residual, rows, alpha=0.25)))


def round_trip(matrix: Tensor, scale: Tensor, rows: Tensor) -> Tensor:
    """Z A rows, for which the last residual is enough."""
    _, residual, steps_left = _formed_steps(matrix, scale, rows.dtype)
    for _ in range(steps_left):
        residual = _next_residual(residual, bmm(residual, residual))
    return baddbmm(rows, residual, rows, alpha=-1)


def _steps_to_form(dtype: torch.dtype) -> int:
    return FORMED_STEPS_IN_BFLOAT16 if dtype.itemsize < 4 else 0


def _formed_steps(matrix: Tensor, scale: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor, int]:
    """Z and E after as many steps as the precision needs Z formed for, and the number of steps left."""
    steps = _steps_to_form(dtype)
    inverse, negated = (matrix / scale).to(dtype).mT, -matrix.to(dtype)
    identity = torch.eye(matrix.shape[-1], dtype=dtype, device=matrix.device)
    residual = baddbmm(identity, inverse, negated)
    for _ in range(steps):
        factor = baddbmm(residual, residual, baddbmm(residual, residual, residual, alpha=0.25))
        inverse = baddbmm(inverse, factor, inverse)
        residual = baddbmm(identity, inverse, negated)
    return inverse, residual, ITERATIONS - steps


def _next_residual(residual: Tensor, square: Tensor) -> Tensor:
    return bmm(square, residual.lerp(square, 0.25))
