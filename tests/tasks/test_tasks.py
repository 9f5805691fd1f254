import math

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score
from sksurv.metrics import concordance_index_ipcw
from sksurv.util import Surv

from milbench import Classification, Grading, Survival, Target
from milbench.core import Outcome


def outcomes(labels, times=None):
    return [Outcome(*pair) for pair in zip(labels, times or [0.0] * len(labels), strict=True)]


def test_binary_metrics():
    positive = torch.tensor([0.1, 0.4, 0.6, 0.35, 0.8])
    scores = Classification(2).metrics(outcomes([0, 0, 0, 1, 1]), torch.stack([1 - positive, positive], 1))
    expected = {
        "auc": 4 / 6,
        "accuracy": 3 / 5,
        "balanced_accuracy": (2 / 3 + 1 / 2) / 2,
        "macro_f1": (2 / 3 + 1 / 2) / 2,
    }
    assert scores == pytest.approx(expected)


def test_multiclass_auc_is_the_macro_mean_of_one_against_the_rest():
    labels, probabilities = [0, 1, 2, 2, 2] * 6, torch.randn(30, 3).double().softmax(1)
    expected = roc_auc_score(labels, probabilities, multi_class="ovr")
    assert Classification(3).metrics(outcomes(labels), probabilities)["auc"] == pytest.approx(expected)


def test_an_absent_class_leaves_only_the_accuracy_defined():
    scores = Classification(3).metrics(outcomes([0, 1, 1]), torch.eye(3))
    assert scores.pop("accuracy") == pytest.approx(2 / 3)
    assert all(map(math.isnan, scores.values()))


def test_kappa_counts_the_distance_over_absent_grades():
    true, predicted = np.array([0, 1, 4, 5, 5]), np.array([1, 4, 4, 5, 0])
    expected = 1 - ((true - predicted) ** 2).mean() / ((true[:, None] - predicted) ** 2).mean()
    assert Grading(6).metrics(outcomes(true), torch.eye(6)[predicted])["kappa"] == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(20))
def test_survival_loss_is_the_likelihood_of_discrete_hazards(seed):
    task, logits = Survival(), 3 * torch.from_numpy(np.random.default_rng(seed).normal(size=4))
    hazards = logits.sigmoid()
    alive = torch.cat([torch.ones(1), (1 - hazards).cumprod(0)])
    likelihood = {(b, e): (-Target(task, b, e).loss(logits)).exp().item() for b in range(4) for e in (True, False)}
    for b in range(4):
        assert likelihood[b, True] == pytest.approx((alive[b] * hazards[b]).item())
        assert likelihood[b, False] == pytest.approx(alive[b + 1].item())
    assert sum(likelihood[b, True] for b in range(4)) + likelihood[3, False] == pytest.approx(1)
    assert task.predict(logits).item() == pytest.approx(-alive[1:].sum().item())
    assert task.predict(logits + 0.1) > task.predict(logits)


def test_a_confident_mistake_in_survival_keeps_its_gradient():
    logits = torch.tensor([90.0, -90, 0, 0], requires_grad=True)
    Target(Survival(), 1, True).loss(logits).backward()
    assert logits.grad.tolist() == pytest.approx([1, -1, 0, 0])


@pytest.mark.parametrize("seed", range(20))
def test_bins_are_quartiles_of_the_training_events_and_cover_all_times(seed):
    rng = np.random.default_rng(seed)
    events = outcomes([1] * (n := 4 * rng.integers(1, 30)), rng.exponential(50, n).tolist())
    task = Survival().fit(events + outcomes([0] * 40, rng.exponential(500, 40).tolist()))
    assert np.bincount([task.target(event).label for event in events]).tolist() == [n // 4] * 4
    bins = [task.target(Outcome(0, time)).label for time in [0, *sorted(rng.exponential(50, 30)), 1e9]]
    assert bins == sorted(bins)
    assert (bins[0], bins[-1]) == (0, 3)


def test_c_indices():
    training = outcomes([1, 0, 1, 0, 1, 0], [1.0, 2, 3, 4, 6, 9])
    test, risks = outcomes([1, 1, 0, 1, 0], [1.0, 5, 5.5, 20, 30]), torch.tensor([[5.0], [1], [2], [0], [3]])
    scores = Survival().fit(training).metrics(test, risks)
    assert scores["c_index"] == pytest.approx(5 / 8)
    arrays = [Surv.from_arrays(*zip(*part, strict=True)) for part in (training, test)]
    assert scores["c_index_uno"] == pytest.approx(concordance_index_ipcw(*arrays, risks[:, 0], tau=6)[0])


@pytest.mark.parametrize(("events", "times"), [([0, 0], [1.0, 2]), ([0, 1], [1.0, 2]), ([1, 1], [2.0, 2])])
def test_without_a_comparable_pair_the_c_indices_are_undefined(events, times):
    scores = Survival().fit(outcomes([1, 1], [1.0, 5])).metrics(outcomes(events, times), torch.tensor([[1.0], [2]]))
    assert all(map(math.isnan, scores.values()))
