"""Deals whole groups into parts, keeping each label's share."""

from collections.abc import Sequence

import numpy as np


def deal(groups: Sequence[str], labels: Sequence[int], shares: Sequence[float], seed: Sequence[int]) -> list[int]:
    """Each sample's part. Largest first, a group joins the part where it adds the least squared imbalance.

    Unlike scikit-learn's StratifiedGroupKFold this takes unequal shares, and no upgrade can move a fold.
    """
    _, member_of = np.unique(groups, return_inverse=True)
    _, strata = np.unique(labels, return_inverse=True)
    counts = np.zeros((member_of.max() + 1, strata.max() + 1))
    np.add.at(counts, (member_of, strata), 1)
    quota = np.outer(shares, counts.sum(0))
    filled = np.zeros_like(quota)
    parts = np.empty(len(counts), int)
    shuffled = np.random.RandomState(seed).permutation(len(counts))
    for group in shuffled[np.argsort(-counts.sum(1)[shuffled], kind="stable")]:
        imbalance = ((filled + counts[group] / 2) / quota * counts[group]).sum(1).round(9)
        parts[group] = np.lexsort((filled.sum(1) / shares, imbalance))[0]
        filled[parts[group]] += counts[group]
    return parts[member_of].tolist()
