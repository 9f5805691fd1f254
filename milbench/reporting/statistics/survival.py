"""Survival estimates that the report needs, equal to scikit-survival's, which is slow to import."""

import numpy as np
from scipy.special import chdtrc

from milbench.reporting.predictions import Array

TIED_RISK = 1e-8


def _counts(times: Array, events: Array, at: Array) -> tuple[Array, Array]:
    """The patients at risk, and the events, at each of the given times."""
    happened = np.sort(times[events == 1])
    at_risk = len(times) - np.searchsorted(np.sort(times), at)
    return at_risk, np.searchsorted(happened, at, "right") - np.searchsorted(happened, at)


def kaplan_meier(times: Array, events: Array) -> tuple[Array, Array]:
    steps = np.unique(times)
    at_risk, happened = _counts(times, events, steps)
    return steps, np.cumprod(1 - happened / at_risk)


def log_rank(times: Array, events: Array, in_group: Array) -> float | None:
    """The two-sided p-value; None if no event happened while both groups were at risk."""
    steps = np.unique(times[events == 1])
    at_risk, happened = _counts(times, events, steps)
    group_at_risk, group_happened = _counts(times[in_group], events[in_group], steps)
    share = group_at_risk / at_risk
    variance = np.sum(happened * share * (1 - share) * (at_risk - happened) / np.maximum(at_risk - 1, 1))
    return float(chdtrc(1, np.sum(group_happened - happened * share) ** 2 / variance)) if variance else None


def uno_weights(training_times: Array, training_events: Array, times: Array) -> Array:
    """The inverse squared chance of being uncensored at each time; 0 from the training part's last event on."""
    steps = np.unique(training_times)
    at_risk, happened = _counts(training_times, training_events, steps)
    _, censored = _counts(training_times, 1 - training_events, steps)
    # At a tied time, events come before censoring.
    uncensored = np.cumprod(np.append(1, 1 - censored / np.maximum(at_risk - happened, 1)))
    counted = times < training_times[training_events == 1].max(initial=0)
    return counted / np.where(counted, uncensored[np.searchsorted(steps, times, "right")], 1) ** 2


def comparable_pairs(times: Array, events: Array) -> Array:
    """[events, patients]: whether the patient is known to have outlasted the event."""
    event_times = times[events == 1, None]
    return (times > event_times) | ((times == event_times) & (events == 0))


def pair_credit(risks: Array, events: Array) -> Array:
    """[events, patients]: 1 where the event has the higher risk, and a half for a tie."""
    lead = risks[events == 1, None] - risks
    return np.where(np.abs(lead) <= TIED_RISK, 0.5, lead > 0)
