"""A run's finished trials, by the row and cohort that they belong to."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from milbench.experiment.manifest import Planned
from milbench.experiment.records import Record
from milbench.reporting.predictions import Predictions, as_arrays


class Tested(NamedTuple):
    planned: Planned
    record: Record
    predictions: Predictions

    @property
    def place(self) -> tuple[int, int, int]:
        return self.planned["fold"], self.planned["seed"], self.planned["draw"]


# By features and cohort, then by the row's label; in order of fold, seed and draw.
Blocks = dict[tuple[str, str], dict[str, list[Tested]]]


def group_trials(
    finished: Sequence[tuple[Planned, Record]], read: Callable[[str], dict[str, list[Any]]], classes: Sequence[str]
) -> Blocks:
    blocks: Blocks = defaultdict(dict)
    for planned, record in finished:
        tested = Tested(planned, record, as_arrays(read(planned["hash"]), classes))
        blocks[planned["features"], planned["cohort"]].setdefault(planned["aggregator"], []).append(tested)
    return {
        key: {label: sorted(trials, key=lambda trial: trial.place) for label, trials in rows.items()}
        for key, rows in blocks.items()
    }


def parts_of(blocks: Blocks, cohort: str) -> dict[int, Predictions]:
    """Some trial's predictions for each fold, for whom they are about."""
    every = [trial for key, rows in blocks.items() if key[1] == cohort for own in rows.values() for trial in own]
    return dict(sorted({trial.planned["fold"]: trial.predictions for trial in every}.items()))
