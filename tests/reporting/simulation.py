"""Simulated studies of equal methods whose true score is known.

`python -m tests.reporting.simulation 2000` prints the rates in docs/statistics.md.
"""

import sys
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import expit, ndtr

from milbench.reporting.predictions import Predictions
from milbench.reporting.statistics.dependence import variance_factor
from milbench.reporting.statistics.inference import Estimates, like_the_best
from milbench.reporting.statistics.metrics import weighted_metrics
from milbench.reporting.statistics.resampling import PatientDraws

DRAWS = 200
# The shares of a prediction's error variance: common to all methods, the method's own, and the trained model's own.
COMMON, METHOD, MODEL = np.sqrt([0.6, 0.2, 0.2])


@dataclass(frozen=True)
class Design:
    """Predictions are drawn, as from models that were trained on other patients than any fold tests."""

    metric: str = "auc"
    patients: int = 150
    positives: int = 60
    slides: int = 1
    folds: int = 3
    parts: str = "disjoint"
    seeds: int = 1
    shots: int = 1  # few-shot draws
    signal: float = 1.2
    noise: float = 0.0  # the SD of a trained model's signal
    methods: int = 2


DESIGNS = {
    "one seed": Design(),
    "three slides a patient": Design(slides=3, patients=90, positives=39),
    "AUC of 0.96": Design(signal=2.5),
    "accuracy": Design(metric="accuracy"),
    "overlapping test parts": Design(parts="overlapping"),
    "three events a fold": Design(metric="c_index", folds=5, positives=15, signal=0.8),
    "three seeds, no training noise": Design(seeds=3),
    "three seeds, training noise": Design(seeds=3, noise=0.4),
    "three seeds, one repeated test part": Design(seeds=3, noise=0.3, parts="repeated", patients=80, positives=30),
    "three seeds, one fold": Design(seeds=3, noise=0.3, folds=1),
    "three seeds, one fold, mostly training noise": Design(seeds=3, noise=0.3, folds=1, patients=400, positives=200),
    "three seeds, three few-shot draws": Design(seeds=3, shots=3, noise=0.3, folds=2, patients=100, positives=40),
    "eight methods": Design(methods=8),
}


def _signals(design, rng, methods, folds):
    shapes = [(design.seeds, design.shots)] + [(design.seeds, 1), (1, design.shots)] * (design.shots > 1)
    noise = sum(rng.normal(size=(methods, folds, *shape)) for shape in shapes) / np.sqrt(len(shapes))
    return design.signal + design.noise * noise


def _cohort(design, rng, patients):
    """Labels, times, and what a perfect model would see."""
    labels = (np.arange(patients) % design.patients < design.positives).astype(int)
    if design.metric != "c_index":
        return labels, np.empty(0), labels - 0.5
    hazard = rng.normal(size=patients) + 0.5 * labels
    return labels, rng.exponential(np.exp(-hazard * labels)), hazard


@cache
def truth(design):
    if design.metric == "auc":
        return ndtr(design.signal / np.sqrt(2 + design.noise**2))
    if design.metric == "accuracy":
        return ndtr(design.signal / 2)
    rng = np.random.default_rng(0)
    (events, times, hazard), (others, later, rival) = (_cohort(design, rng, 600_000) for _ in range(2))
    partner = rng.permutation(len(others))
    comparable = (events == 1) & (later[partner] > times)
    return ndtr(design.signal * (hazard - rival[partner])[comparable] / np.sqrt(2)).mean()


def study(design, rng):
    labels, times, seen = _cohort(design, rng, design.patients)
    everyone = np.arange(design.patients)
    members = {
        "disjoint": [everyone[fold :: design.folds] for fold in range(design.folds)],
        "repeated": [everyone] * design.folds,
        "overlapping": [rng.permutation(everyone)[: design.patients // 2] for _ in range(design.folds)],
    }[design.parts]
    members = [own.repeat(design.slides) for own in members]
    parts = [Predictions([], own.tolist(), labels[own], times[own] if len(times) else times, None) for own in members]
    patients = PatientDraws(parts, DRAWS, rng.integers(2**32))
    signals = _signals(design, rng, design.methods, design.folds)
    errors = COMMON * rng.normal(size=design.patients) + METHOD * rng.normal(size=(design.methods, design.patients))
    weights = [_weights(patients, part) for part in parts]
    found = np.empty((*signals.shape, 1 + DRAWS))
    for place, signal in np.ndenumerate(signals):
        method, fold = place[:2]
        own = members[fold]
        outputs = signal * seen[own] + errors[method, own] + MODEL * rng.normal(size=len(own))
        outputs = outputs if len(times) else expit(outputs[:, None] * [-1, 1])
        found[place] = weighted_metrics(parts[fold]._replace(outputs=outputs), weights[fold])[design.metric]
    if not np.isfinite(found[..., 0]).all():
        return study(design, rng)
    return Estimates(found[..., 0], found[..., 1:], patients, 1), truth(design)


@dataclass(frozen=True)
class CrossValidation:
    """Two equal methods, each with its own noisy view of the features, are fitted to the other folds' patients."""

    signal: float
    width: int
    patients: int = 200
    folds: int = 5


CROSS_VALIDATIONS = {
    "cross-validation, no signal": CrossValidation(signal=0, width=20),
    "cross-validation, AUC of 0.67": CrossValidation(signal=1, width=50),
    "cross-validation, AUC of 0.85": CrossValidation(signal=1.8, width=50),
    "cross-validation, AUC of 0.85, three features": CrossValidation(signal=1.5, width=3),
}


def cross_validate(design, rng):
    labels, everyone = (np.arange(design.patients) < 0.4 * design.patients).astype(int), np.arange(design.patients)
    members = [everyone[fold :: design.folds] for fold in range(design.folds)]
    others = [np.setdiff1d(everyone, own) for own in members]
    parts = [Predictions([], own.tolist(), labels[own], np.empty(0), None) for own in members]
    patients = PatientDraws(parts, DRAWS, rng.integers(2**32))
    common, *views = rng.normal(size=(3, design.patients, design.width))
    features = COMMON * common + np.hypot(METHOD, MODEL) * np.array(views)
    features[..., 0] += design.signal * (labels - 0.5)
    found, true = np.empty((2, design.folds, 1, 1, 1 + DRAWS)), np.empty((2, design.folds))
    for method, fold in np.ndindex(true.shape):
        # As the trainer does, keep 15% back for validation.
        train = rng.permutation(others[fold])[: round(0.85 * len(others[fold]))]
        direction = (labels[train] - labels[train].mean()) @ features[method, train]
        direction /= np.linalg.norm(direction)
        true[method, fold] = ndtr(design.signal * direction[0] / np.sqrt(2))
        outputs = expit((features[method, members[fold]] @ direction)[:, None] * [-1, 1])
        found[method, fold] = weighted_metrics(parts[fold]._replace(outputs=outputs), _weights(patients, parts[fold]))[
            "auc"
        ]
    dependence = variance_factor(list(map(set, members)), list(map(set, others)))
    return Estimates(found[..., 0], found[..., 1:], patients, dependence), true.mean(1)


def _weights(patients, part):
    """Everyone once, and then the draws."""
    return np.column_stack([np.ones(len(part.labels)), patients.weights(part)])


def rates(design, studies):
    """How often an interval holds the true score, and how often some method is told from the best."""
    rng, covered, told = np.random.default_rng(0), [], []
    for _ in range(studies):
        estimates, true = (study if isinstance(design, Design) else cross_validate)(design, rng)
        low, high = estimates.intervals()
        covered.append((low <= true) & (true <= high))
        told.append(not like_the_best(estimates.differences()).all())
    return np.mean(covered), np.mean(told)


if __name__ == "__main__":
    for name, design in (DESIGNS | CROSS_VALIDATIONS).items():
        coverage, false = rates(design, int(sys.argv[1]))
        print(f"| {name} | {coverage:.1%} | {false:.1%} |", flush=True)
