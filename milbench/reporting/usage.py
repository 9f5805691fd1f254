"""What a row's trials cost, and how they used their clusters."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from milbench.reporting.predictions import Array
from milbench.reporting.trials import Tested


class Cost(NamedTuple):
    seconds: float  # of a trial, on average
    parameters: float
    megabytes: float  # the highest peak


class ClusterUse(NamedTuple):
    clusters: int
    shares: Array  # of a bag's patches, from its largest cluster to its smallest, averaged over bags
    per_bag: float  # the effective number of clusters: the exponential of the shares' entropy
    per_model: float  # the same for a model's bags together


def cost(trials: Sequence[Tested]) -> Cost:
    records = [trial.record for trial in trials]
    return Cost(
        fmean(record["seconds"] for record in records),
        fmean(record["parameters"] for record in records),
        max(record["peak_memory"] for record in records) / 1e6,
    )


def cluster_use(trials: Sequence[Tested]) -> ClusterUse | None:
    sizes = [np.array(trial.record["cluster_sizes"]) for trial in trials if trial.record["cluster_sizes"]]
    if not sizes:
        return None
    clusters = max(own.shape[1] for own in sizes)  # a tuned row's models differ
    models = [np.pad(own / own.sum(1, keepdims=True), [(0, 0), (0, clusters - own.shape[1])]) for own in sizes]
    bags = np.concatenate(models)
    per_bag, per_model = (np.exp(entr(own).sum(1)).mean() for own in (bags, np.array([m.mean(0) for m in models])))
    return ClusterUse(clusters, np.sort(bags).mean(0)[::-1], float(per_bag), float(per_model))
