"""Intervals and paired tests for mean scores, from the variance that patients and training add."""

import math
from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, stdtr, stdtrit

from milbench.reporting.predictions import Array
from milbench.reporting.statistics.resampling import PatientDraws

ALPHA = 0.05
FEWEST_REPEATS = 3  # to estimate the noise of seeds, or of few-shot draws
REPEAT_AXES = (2, 3)
ROUNDING = 1e-7  # of single precision: a smaller standard error is none


class Differences(NamedTuple):
    """Each is [methods, methods]: the row's score less the column's."""

    value: Array
    margin: Array
    p: Array


class _Noise(NamedTuple):
    sign: int
    seen: Array  # the covariance of the methods' means that the spread between repeats implies
    from_patients: Array  # the part of it that resampling patients has already counted
    freedom: int


class Estimates:
    def __init__(self, scores: Array, resampled: Array, patients: PatientDraws, dependence: float) -> None:
        """`scores` is [methods, folds, seeds, few-shot draws]; `resampled` adds an axis for the draws of patients.

        `dependence` is the folds' `variance_factor`.
        """
        self.means, self.patients = scores.mean((1, 2, 3)), patients
        # A draw in which a fold's score is undefined leaves that fold where it was.
        shifts = np.where(np.isfinite(resampled), resampled - scores[..., None], 0)
        shifts -= shifts.mean(-1, keepdims=True)
        draws, folds = shifts.shape[-1], scores.shape[1]
        self._sampling = dependence * _gram(shifts.mean((1, 2, 3))) / (draws - 1)
        self._noises = []
        noisy = [axis for axis in REPEAT_AXES if scores.shape[axis] >= FEWEST_REPEATS]
        # Seeds and few-shot draws are crossed: each one's spread holds their interaction, which is taken off once.
        for axes in [*combinations(noisy, 1), *combinations(noisy, 2)]:
            freedom = folds * math.prod(scores.shape[axis] - 1 for axis in axes)
            scale = freedom * folds * math.prod(scores.shape[axis] for axis in axes)
            seen, counted = (_gram(_effects(values, axes)) / scale for values in (scores, shifts))
            self._noises.append(_Noise(1 if len(axes) == 1 else -1, seen, counted / (draws - 1), freedom))

    def intervals(self, lowest: float = 0.0) -> tuple[Array, Array]:
        """On the logit scale of the metric's range, `lowest` to 1, since scores near 1 are skewed."""
        error, freedom = self._uncertainty(np.diag)
        span = 1 - lowest
        share = ((self.means - lowest) / span).clip(ROUNDING, 1 - ROUNDING)
        margin = stdtrit(freedom, 1 - ALPHA / 2) * error / span / (share * (1 - share))
        # A perfect score never varies in a resample. It gets the exact binomial bound of the rarest class.
        bound = (ALPHA / 2) ** (1 / self.patients.rarest)
        perfect, nil = share >= 1 - ROUNDING, share <= ROUNDING
        low = np.select([perfect, nil], [bound, 0], expit(logit(share) - margin))
        high = np.select([perfect, nil], [1, 1 - bound], expit(logit(share) + margin))
        return lowest + span * low, lowest + span * high

    def differences(self) -> Differences:
        error, freedom = self._uncertainty(lambda c: np.diag(c)[:, None] + np.diag(c) - 2 * c)
        value = self.means[:, None] - self.means
        p = 2 * stdtr(freedom, -np.abs(value) / np.maximum(error, ROUNDING))
        # A difference that no resample moves gets the sign test, and the binomial bound, of the rarest class.
        rigid, rarest = (error <= ROUNDING) & (np.abs(value) > ROUNDING), self.patients.rarest
        margin = np.where(rigid, 1 - (ALPHA / 2) ** (1 / rarest), stdtrit(freedom, 1 - ALPHA / 2) * error)
        return Differences(value, margin, np.where(rigid, np.maximum(p, 2 * 0.5**rarest), p))

    def _uncertainty(self, variance_of: Callable[[Array], Array]) -> tuple[Array, Array]:
        """The standard error, and its degrees of freedom."""
        sampling = variance_of(self._sampling).clip(0)
        training = sum(noise.sign * variance_of(noise.seen - noise.from_patients) for noise in self._noises)
        variance = sampling + np.maximum(training, 0)
        # Satterthwaite's rule squares each part's share of the variance. With three seeds that trusts a spread which
        # is small by luck, and finds up to 8% false differences, so the share of the repeats is not squared.
        unsteadiness = sampling**2 / self.patients.freedom
        unsteadiness += variance * sum(variance_of(noise.seen) / noise.freedom for noise in self._noises)
        freedom = np.divide(variance**2, unsteadiness, out=np.ones_like(variance), where=unsteadiness > 0)
        return np.sqrt(variance), freedom.clip(1)


def _effects(values: Array, axes: tuple[int, ...]) -> Array:
    """What these kinds of repeat add within each fold."""
    effects = values.mean(tuple(axis for axis in REPEAT_AXES if axis not in axes), keepdims=True)
    for axis in axes:
        effects -= effects.mean(axis, keepdims=True)
    return effects


def _gram(values: Array) -> Array:
    flat = values.reshape(len(values), -1)
    return flat @ flat.T


def holm(p: Array) -> Array:
    order = np.argsort(p)
    adjusted = np.empty_like(p)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)).clip(max=1)
    return adjusted


def like_the_best(differences: Differences) -> Array:
    """Corrected over all pairs: any method might have come out best, so any pair might have been the one tested."""
    pairs = np.triu_indices(len(differences.p), 1)
    adjusted = np.ones_like(differences.p)
    adjusted[pairs] = adjusted[pairs[::-1]] = holm(differences.p[pairs])
    return adjusted[differences.value[:, 0].argmax()] >= ALPHA
