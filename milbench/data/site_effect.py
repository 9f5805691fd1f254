"""How well the site alone predicts the outcome, under the benchmark's own folds."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

import torch

from milbench.cache import recall, remember
from milbench.core import Outcome
from milbench.data.cohort import Cohort
from milbench.data.splits import Fold

WORTH_TELLING = {"auc": 0.65, "c_index": 0.6}
SCORE_VERSION = 1


def site_only_score(cohort: Cohort, folds: Sequence[Fold]) -> tuple[str, float] | None:
    """The metric and its mean over folds when each sample is given its site's base rate; None if it is low."""
    if len({sample.site for sample in cohort.samples}) < 2:
        return None
    metric = "c_index" if cohort.task.time_to_event else "auc"
    scores = [score for score in _remembered_scores(cohort, folds, metric) if not math.isnan(score)]
    return (metric, fmean(scores)) if scores and fmean(scores) >= WORTH_TELLING[metric] else None


def _remembered_scores(cohort: Cohort, folds: Sequence[Fold], metric: str) -> list[float]:
    """Importing the metrics' libraries takes longer than all the rest of a repeated check."""
    samples = [(sample.site, sample.outcome.label, sample.outcome.time) for sample in cohort.samples]
    key = [SCORE_VERSION, metric, cohort.task.out_dim, samples, folds]
    if (scores := recall("sites", key)) is None:
        remember("sites", key, scores := _scores(cohort, folds, metric))
    return scores


def _scores(cohort: Cohort, folds: Sequence[Fold], metric: str) -> list[float]:
    task = cohort.task
    scores = []
    for fold in folds:
        training = [cohort.samples[index] for index in fold.train]
        by_site: dict[str, list[Outcome]] = defaultdict(list)
        for sample in training:
            by_site[sample.site].append(sample.outcome)
        overall = task.base_rate([sample.outcome for sample in training])
        rates = {site: task.base_rate(outcomes) for site, outcomes in by_site.items()}
        test = [cohort.samples[index] for index in fold.test]
        predictions = torch.tensor([rates.get(sample.site, overall) for sample in test], dtype=torch.float64)
        scores.append(task.metrics([sample.outcome for sample in test], predictions)[metric])
    return scores
