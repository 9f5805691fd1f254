"""One trial's test predictions, as arrays."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class Predictions(NamedTuple):
    ids: Sequence[str]
    patients: Sequence[str]
    labels: Array  # the class; for survival, 1 for an event
    times: Array  # empty unless survival
    outputs: Array  # [samples, classes] probabilities, or [samples] risks


def as_arrays(columns: Mapping[str, list[Any]], classes: Sequence[str]) -> Predictions:
    if classes:
        positions = {name: position for position, name in enumerate(classes)}
        labels, times = [positions[name] for name in columns["label"]], []
        outputs = np.array([columns[f"p_{name}"] for name in classes], float).T
    else:
        labels, times, outputs = columns["event"], columns["time"], np.array(columns["risk"], float)
    return Predictions(columns["id"], columns["patient"], np.array(labels, int), np.array(times, float), outputs)


def positive_classes(classes: int) -> range:
    """Those whose one-against-the-rest AUCs are averaged."""
    return range(1, 2) if classes == 2 else range(classes)
