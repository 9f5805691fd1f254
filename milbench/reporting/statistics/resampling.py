"""Draws of patients, shared by every method and by every fold that tests the same patient."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from milbench.reporting.predictions import Array, Predictions

DRAWS = 2000


class PatientDraws:
    def __init__(self, parts: Sequence[Predictions], draws: int = DRAWS, seed: int = 0) -> None:
        """`parts`: each fold's test part, from any trial."""
        strata = _strata(parts)
        rng = np.random.default_rng(seed)
        patients = [patient for members in strata.values() for patient in members]
        self._positions = {patient: position for position, patient in enumerate(patients)}
        self._weights = np.concatenate([_draw(len(members), draws, rng) for members in strata.values()])

        by_label = defaultdict(list)
        for (label, _), members in strata.items():
            by_label[label].append(len(members))
        self.rarest = min(map(sum, by_label.values()))
        # Satterthwaite's rule, with each class adding variance in inverse proportion to its size.
        shares = [(1 / sum(sizes), sum(sizes) - len(sizes)) for sizes in by_label.values()]
        # A class with a lone patient in each stratum never varies in a draw, so most of the variance would go unseen.
        varies = all(df for _, df in shares)
        self.freedom = sum(v for v, _ in shares) ** 2 / sum(v * v / df for v, df in shares) if varies else 0.0

    def weights(self, part: Predictions) -> Array:
        """[samples, draws]. A patient's slides are drawn together."""
        return self._weights[[self._positions[patient] for patient in part.patients]]


def _strata(parts: Sequence[Predictions]) -> dict[tuple[int, tuple[int, ...]], list[str]]:
    labels: dict[str, int] = {}
    folds: dict[str, set[int]] = defaultdict(set)
    for fold, part in enumerate(parts):
        for patient, label in zip(part.patients, part.labels.tolist(), strict=True):
            labels[patient] = max(label, labels.get(patient, 0))
            folds[patient].add(fold)
    # Test parts that are disjoint or identical keep their make-up. Ones that overlap would be cut into slivers.
    separable = sum(map(len, {frozenset(own) for own in folds.values()})) == len(parts)
    strata = defaultdict(list)
    for patient in sorted(labels):
        strata[labels[patient], tuple(sorted(folds[patient])) * separable].append(patient)
    return strata


def _draw(size: int, draws: int, rng: np.random.Generator) -> Array:
    # Drawing all n would understate the variance by (n - 1) / n, which matters in a fold with three events.
    taken = max(size - 1, 1)
    picks = rng.integers(size, size=(taken, draws)) * draws + np.arange(draws)
    counts = np.bincount(picks.ravel(), minlength=size * draws).reshape(size, draws)
    return counts.astype(np.float32) * np.float32(size / taken)
