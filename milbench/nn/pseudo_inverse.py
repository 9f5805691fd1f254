"""The iterated pseudo-inverse of Nyström attention."""

import torch
from torch import Tensor, baddbmm, bmm

ITERATIONS = 6
# A step that updates the residual directly, rather than renewing it from Z, triples the rounding error in it.
# bfloat16 bears the last two; after four or more, the result is noticeably off.
FORMED_STEPS_IN_BFLOAT16 = 4


def apply_inverse(matrix: Tensor, scale: Tensor, rows: Tensor) -> Tensor:
    """Z rows, for matrices A [batch, m, m] and rows [batch, m, width], in the precision of `rows`.

    Z is what six steps of Z ← ¼ Z (13 I - AZ (15 I - AZ (7 I - AZ))) make of Aᵀ / scale. They do not
    converge, so their number is part of the model. In terms of the residual E = I - ZA, a step is
    Z ← (I + E + E² + ¼ E³) Z and E ← ¼ (3 E³ + E⁴). Applied to the rows, it takes two square products in
    place of four, so Z itself is formed only where it is the smaller, or precision asks for it.
    """
    size, width = rows.shape[1:]
    formed = ITERATIONS - 1 if size <= width else FORMED_STEPS_IN_BFLOAT16 if rows.element_size() < 4 else 0
    inverse, matrix = (matrix / scale).to(rows.dtype).mT, matrix.to(rows.dtype)
    identity = torch.eye(size, dtype=rows.dtype, device=rows.device)
    residual = baddbmm(identity, inverse, matrix, alpha=-1)
    for _ in range(formed):
        factor = baddbmm(residual, residual, baddbmm(residual, residual, residual, alpha=0.25))
        inverse = baddbmm(inverse, factor, inverse)
        residual = baddbmm(identity, inverse, matrix, alpha=-1)
    rows = bmm(inverse, rows)
    for _ in range(formed, ITERATIONS - 1):
        square, once = bmm(residual, residual), bmm(residual, rows)
        rows = baddbmm(rows + once, square, rows.add(once, alpha=0.25))
        residual = bmm(square, residual.lerp(square, 0.25))
    return baddbmm(rows, residual, baddbmm(rows, residual, baddbmm(rows, residual, rows, alpha=0.25)))
