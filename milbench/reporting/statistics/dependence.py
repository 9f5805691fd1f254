"""The variance that resampling misses when folds train on each other's test patients."""

from collections.abc import Sequence, Set

import numpy as np

# Of the resampled variance. Models that hardly depend on their training patients add none, and ones that mostly fit
# noise add about as much again. One cross-validation cannot tell which holds, so this is the middle.
MISSED_SHARE = 0.5


def variance_factor(tested: Sequence[Set[str]], seen: Sequence[Set[str]]) -> float:
    """From each fold's test patients and those that shaped its model: 1 for a fixed test part, 1.5 for k folds."""
    patients = list(set().union(*tested, *seen))
    tests, trains = (np.array([[p in part for p in patients] for part in parts], float) for parts in (tested, seen))
    crossed = tests @ trains.T
    # Of the pairs of a test patient and a training patient, the share that also occurs with the roles swapped.
    swapped = (crossed * crossed.T).sum() / ((tests @ tests.T) * (trains @ trains.T)).sum()
    return float(1 + MISSED_SHARE * swapped)
