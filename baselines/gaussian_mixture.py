"""A bag's diagonal Gaussian mixture, fitted by EM under a prior that is centred on shared prototypes."""

from typing import NamedTuple

import torch
from torch import Tensor

# Patches are widened this many values at a time, which keeps them in a CPU's cache.
CPU_CHUNK = 2**17
ACCELERATOR_CHUNK = 2**24


class Mixture(NamedTuple):
    weights: Tensor  # [components]
    means: Tensor  # [components, width]
    variances: Tensor  # [components, width]


def fit_mixture(
    patches: Tensor, prototypes: Tensor, steps: int, tau: float, prior_variance: float
) -> tuple[Mixture, Tensor]:
    """The mixture, and the responsibilities [N, components] of the last E step.

    The prior counts as `tau` patches in each component. All is in float64, which autocast leaves alone:
    a variance is the difference of two nearly equal numbers, and later E steps divide by it.
    """
    prototypes = prototypes.double()
    chunks = patches.split(max((CPU_CHUNK if patches.is_cpu else ACCELERATOR_CHUNK) // patches.shape[1], 1))
    mixture = None
    for _ in range(steps):
        offset, slope, curvature = _log_density(mixture, prototypes, prior_variance)
        sums, square_sums = tau * prototypes, tau * (prototypes.square() + prior_variance)
        pieces = []
        for chunk in chunks:
            rows = chunk.double()
            squares = rows.square()
            logits = torch.addmm(offset, rows, slope.T)
            if curvature is not None:
                logits.addmm_(squares, curvature.T)
            shares = logits.softmax(1)
            sums.addmm_(shares.T, rows)
            square_sums.addmm_(shares.T, squares)
            pieces.append(shares)
        responsibilities = torch.cat(pieces)
        counts = responsibilities.sum(0) + tau
        means = sums / counts[:, None]
        mixture = Mixture(counts / counts.sum(), means, square_sums / counts[:, None] - means.square())
    assert mixture is not None
    return mixture, responsibilities


def _log_density(
    mixture: Mixture | None, prototypes: Tensor, prior_variance: float
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Each component's weighted log density as coefficients of 1, x and x², less what all have in common."""
    if mixture is None:
        slope = prototypes / prior_variance
        return -0.5 * (slope * prototypes).sum(1), slope, None
    weights, means, variances = mixture
    slope = means / variances
    return weights.log() - 0.5 * (variances.log() + slope * means).sum(1), slope, -0.5 / variances
