"""A weighted metric equals the library's on the sample with each patient repeated that often."""

import numpy as np
import pytest
import torch
from sksurv.compare import compare_survival
from sksurv.nonparametric import kaplan_meier_estimator
from sksurv.util import Surv

from milbench.core import Outcome
from milbench.reporting.predictions import Predictions
from milbench.reporting.statistics.metrics import weighted_metrics
from milbench.reporting.statistics.survival import kaplan_meier, log_rank, uno_weights
from milbench.tasks import Grading, Survival


def assert_same(task, outcomes, outputs, counts, found):
    for draw, own in enumerate(counts.T):
        repeated = np.arange(len(own)).repeat(own)
        expected = task.metrics([outcomes[i] for i in repeated], torch.tensor(outputs[repeated]))
        assert {name: values[draw] for name, values in found.items()} == pytest.approx(expected, abs=1e-6)


def tied_times(rng, size):
    return rng.integers(1, 12, size).astype(float), rng.integers(2, size=size)


@pytest.mark.parametrize("classes", [2, 5])
def test_class_metrics_equal_scikit_learns(classes):
    rng = np.random.default_rng(0)
    labels, counts = np.arange(50) % classes, rng.integers(3, size=(50, 6))
    outputs = rng.integers(1, 4, (50, classes)) + np.eye(classes)[labels]  # with many ties
    outputs /= outputs.sum(1, keepdims=True)
    found = weighted_metrics(Predictions([], [], labels, np.empty(0), outputs), counts.astype(np.float32))
    assert_same(Grading(classes), [Outcome(int(label)) for label in labels], outputs, counts, found)


@pytest.mark.parametrize("seed", range(4))
def test_concordances_equal_scikit_survivals(seed):
    rng = np.random.default_rng(seed)
    training, (times, events) = tied_times(rng, 25), tied_times(rng, 40)
    risks, counts = rng.integers(5, size=40) + 1e-9 * rng.random(40), rng.integers(3, size=(40, 6))
    trial = Predictions([], [], events, times, risks)
    found = weighted_metrics(trial, counts.astype(np.float32), uno_weights(*training, times))
    task = Survival().fit(list(map(Outcome, training[1].tolist(), training[0], strict=True)))
    assert_same(task, list(map(Outcome, events.tolist(), times, strict=True)), risks[:, None], counts, found)


def test_kaplan_meier_and_log_rank_equal_scikit_survivals():
    rng = np.random.default_rng(0)
    (times, events), group = tied_times(rng, 60), rng.random(60) < 0.4
    np.testing.assert_allclose(kaplan_meier(times, events), kaplan_meier_estimator(events == 1, times))
    assert log_rank(times, events, group) == pytest.approx(compare_survival(Surv.from_arrays(events, times), group)[1])
    assert log_rank(times, events, np.zeros(60, bool)) is None
