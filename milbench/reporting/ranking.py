"""Gives the complete rows of one block and cohort their intervals, marks and differences."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from milbench.experiment.manifest import Manifest
from milbench.reporting.comparison import DIGITS, Difference, Row, column_of
from milbench.reporting.predictions import Array
from milbench.reporting.statistics.dependence import variance_factor
from milbench.reporting.statistics.inference import ALPHA, Differences, Estimates, holm, like_the_best
from milbench.reporting.statistics.metrics import weighted_metrics
from milbench.reporting.statistics.resampling import PatientDraws
from milbench.reporting.statistics.survival import uno_weights
from milbench.reporting.trials import Tested


def reference_of(manifest: Manifest) -> str:
    """The row that the benchmark names, or else its first: a choice that no test score can sway."""
    labels = list(dict.fromkeys(trial["aggregator"] for trial in manifest["trials"] if trial["in_table"]))
    wanted = manifest["benchmark"].get("reference")
    # A tuned or swept row's label extends its entry's.
    extended = [label for label in labels if wanted and label.startswith(f"{wanted} (")]
    return wanted if wanted in labels else (extended or labels)[0]


def rank_block(
    manifest: Manifest, rows: Sequence[tuple[Row, list[Tested]]], patients: PatientDraws, reference: str
) -> list[Difference]:
    if not rows:
        return []
    resampled = {
        trial.planned["hash"]: weighted_metrics(
            trial.predictions, patients.weights(trial.predictions), _censoring_weights(manifest, trial)
        )
        for _, trials in rows
        for trial in trials
    }
    differences = []
    first = rows[0][1][0]
    for metric in first.record["metrics"]:
        column = column_of(first.planned, metric)
        alike = defaultdict(list)
        for row, trials in rows:
            if defined := [trial for trial in trials if trial.record["metrics"][metric] is not None]:
                alike[tuple(trial.place for trial in defined)].append((row, defined))
        for places, members in alike.items():
            peers = [row for row, _ in members]
            estimates = _estimate([trials for _, trials in members], metric, resampled, patients)
            if estimates:
                for row, low, high in zip(peers, *estimates.intervals(-1 if metric == "kappa" else 0), strict=True):
                    row.scores[column].low, row.scores[column].high = float(low), float(high)
            # Only means that cover every trial in which any row is defined can be set against each other.
            if set(places) == set().union(*alike):
                _mark_best(peers, column)
                if estimates:
                    differences += _test(peers, column, estimates.differences(), reference)
    return differences


def _censoring_weights(manifest: Manifest, trial: Tested) -> Array | None:
    if manifest["classes"]:
        return None
    if trial.planned["trained"] != trial.planned["hash"]:  # another cohort, with its own censoring and time unit
        return uno_weights(trial.predictions.times, trial.predictions.labels, trial.predictions.times)
    training = [manifest["outcomes"][index] for index in manifest["folds"][str(trial.planned["fold"])]["train"]]
    events, times = np.array(training, float).reshape(-1, 2).T
    return uno_weights(times, events, trial.predictions.times)


def _estimate(
    rows: Sequence[Sequence[Tested]], metric: str, resampled: dict[str, dict[str, Array]], patients: PatientDraws
) -> Estimates | None:
    """None without patients to resample, or if the metric is undefined in only a part of some fold's trials."""
    shape = [len(set(levels)) for levels in zip(*(trial.place for trial in rows[0]), strict=True)]
    if math.prod(shape) != len(rows[0]) or not patients.freedom:
        return None
    scores = np.array([[trial.record["metrics"][metric] for trial in trials] for trials in rows])
    draws = np.array([[resampled[trial.planned["hash"]][metric] for trial in trials] for trials in rows])
    shape = [len(rows), *shape]
    return Estimates(scores.reshape(shape), draws.reshape(*shape, -1), patients, _dependence(rows[0]))


def _dependence(trials: Sequence[Tested]) -> float:
    folds = {trial.planned["fold"]: trial for trial in trials}.values()
    return variance_factor(
        [set(trial.predictions.patients) for trial in folds], [set(trial.record["seen"]["patients"]) for trial in folds]
    )


def _mark_best(rows: Sequence[Row], column: str) -> None:
    # Means that print alike are marked alike.
    shown = [round(row.scores[column].mean or 0.0, DIGITS) for row in rows]
    for row, mean in zip(rows, shown, strict=True):
        row.scores[column].ranked, row.scores[column].best = True, mean == max(shown)


def _test(rows: Sequence[Row], column: str, found: Differences, reference: str) -> list[Difference]:
    for row, like_best in zip(rows, like_the_best(found), strict=True):
        row.scores[column].like_best = bool(like_best) or row.scores[column].best
    labels = [row.aggregator for row in rows]
    if reference not in labels:
        return []
    others = [position for position, label in enumerate(labels) if label != reference]
    values, margins, ps = (part[others, labels.index(reference)] for part in found)
    return [
        Difference(
            rows[i].features, labels[i], reference, column, value, value - margin, value + margin, p, q, q < ALPHA
        )
        for i, value, margin, p, q in zip(
            others, values.tolist(), margins.tolist(), ps.tolist(), holm(ps).tolist(), strict=True
        )
    ]
