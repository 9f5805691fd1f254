"""Which record fills each place of the table. A tuned row has several candidates for it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from milbench.experiment.manifest import Planned
from milbench.experiment.records import Record

Reader = Callable[[str], Record | None]


class Cell(NamedTuple):
    """One row's result for one cohort, fold, seed and draw."""

    planned: Planned
    record: Record | None  # None if the trial, or one that it depends on, failed or has not run


def group_candidates(trials: Sequence[Planned]) -> list[list[Planned]]:
    groups: dict[tuple[object, ...], list[Planned]] = {}
    for trial in trials:
        if trial["in_table"]:
            place = (
                trial["features"],
                trial["aggregator"],
                trial["cohort"],
                trial["fold"],
                trial["seed"],
                trial["draw"],
            )
            groups.setdefault(place, []).append(trial)
    return list(groups.values())


def choose(candidates: Sequence[Planned], read: Reader) -> Planned | None:
    """The candidate of lowest validation loss. None while any is missing: the choice would be another one."""
    if len(candidates) == 1:
        return candidates[0]
    losses = []
    for candidate in candidates:
        if (record := read(candidate["trained"])) is None:
            return None
        losses.append(record["curves"][record["best_epoch"] - 1]["val_loss"] or 0.0)
    return candidates[losses.index(min(losses))]


def fill_cells(trials: Sequence[Planned], read: Reader) -> list[Cell]:
    cells = []
    for candidates in group_candidates(trials):
        chosen = choose(candidates, read)
        cells.append(Cell(chosen, read(chosen["hash"])) if chosen else Cell(candidates[0], None))
    return cells
