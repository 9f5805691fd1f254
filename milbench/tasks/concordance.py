"""The c-indices. The only module that imports scikit-survival, which is under the GPL."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sksurv.metrics import concordance_index_censored, concordance_index_ipcw

from milbench.core import Outcome


def harrell(outcomes: Sequence[Outcome], risks: NDArray[Any]) -> float:
    observed = _structured(outcomes)
    return _or_undefined(lambda: concordance_index_censored(observed["event"], observed["time"], risks))


def uno(training: Sequence[Outcome], outcomes: Sequence[Outcome], risks: NDArray[Any]) -> float:
    """Counts events before the training part's last one: later, the censoring weights are unreliable."""
    tau = max((outcome.time for outcome in training if outcome.label), default=0.0)
    return _or_undefined(lambda: concordance_index_ipcw(_structured(training), _structured(outcomes), risks, tau))


def _structured(outcomes: Sequence[Outcome]) -> NDArray[Any]:
    return np.array([tuple(outcome) for outcome in outcomes], dtype=[("event", bool), ("time", float)])


def _or_undefined(index: Callable[[], Sequence[float]]) -> float:
    # Without a comparable pair, scikit-survival raises in some cases and divides by zero in others.
    try:
        with np.errstate(invalid="ignore"):
            return float(index()[0])
    except ValueError:
        return math.nan
