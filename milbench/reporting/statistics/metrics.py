"""The tasks' metrics for many draws at once. `weights` is [samples, draws]: how often each sample counts in each."""

import numpy as np

from milbench.reporting.predictions import Array, Predictions, positive_classes
from milbench.reporting.statistics.survival import comparable_pairs, pair_credit


def weighted_metrics(trial: Predictions, weights: Array, uno_weights: Array | None = None) -> dict[str, Array]:
    """NaN in a draw where a metric is undefined."""
    with np.errstate(invalid="ignore", divide="ignore"):
        if len(trial.times):
            return _concordances(trial, weights, uno_weights)
        classes = trial.outputs.shape[1]
        aucs = [_auc(trial.labels == k, trial.outputs[:, k], weights) for k in positive_classes(classes)]
        return {"auc": np.add.reduce(aucs) / len(aucs)} | _agreements(trial, weights)


def _auc(positive: Array, scores: Array, weights: Array) -> Array:
    negatives = np.flatnonzero(~positive)
    negatives = negatives[scores[negatives].argsort()]
    below = np.zeros((len(negatives) + 1, weights.shape[1]), weights.dtype)
    weights[negatives].cumsum(0, out=below[1:])
    ordered, positives = scores[negatives], weights[positive]
    twice_beaten = (
        below[ordered.searchsorted(scores[positive])] + below[ordered.searchsorted(scores[positive], "right")]
    )
    return np.einsum("sd,sd->d", positives, twice_beaten) / (2 * positives.sum(0) * below[-1])


def _agreements(trial: Predictions, weights: Array) -> dict[str, Array]:
    predicted, grades = trial.outputs.argmax(1), np.arange(trial.outputs.shape[1])
    is_true, is_predicted = trial.labels == grades[:, None], predicted == grades[:, None]
    true, called, hits = np.array([is_true, is_predicted, is_true & is_predicted], weights.dtype) @ weights
    penalties = ((grades[:, None] - grades) ** 2).astype(weights.dtype)
    total = true.sum(0)
    by_chance = (true * (penalties @ called)).sum(0) / total
    return {
        "accuracy": hits.sum(0) / total,
        "balanced_accuracy": (hits / true).sum(0) / len(grades),
        "macro_f1": (2 * hits / (true + called)).sum(0) / len(grades),
        "kappa": 1 - penalties[trial.labels, predicted] @ weights / by_chance,
    }


def _concordances(trial: Predictions, weights: Array, uno_weights: Array | None) -> dict[str, Array]:
    events, pairs = trial.labels == 1, comparable_pairs(trial.times, trial.labels)
    right, possible = weights[events] * (
        np.array([pairs * pair_credit(trial.outputs, trial.labels), pairs], weights.dtype) @ weights
    )
    found = {"c_index": right.sum(0) / possible.sum(0)}
    if uno_weights is not None:
        found["c_index_uno"] = uno_weights[events] @ right / (uno_weights[events] @ possible)
    return found
