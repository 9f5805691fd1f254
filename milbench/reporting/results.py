"""A run's records as data frames."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from milbench.experiment.manifest import Manifest, Planned
from milbench.experiment.records import Record, Records
from milbench.reporting.comparison import Comparison, compare

KEYS = ["features", "aggregator", "fold", "seed"]


@dataclass
class Results:
    """What `milbench.run` and `milbench.report` return. The frames are those of the CSV files."""

    out: Path
    manifest: Manifest

    @cached_property
    def trials(self) -> list[tuple[Planned, Record | None]]:
        records = Records(self.out)
        return [(trial, records.read(trial["hash"])) for trial in self.manifest["trials"]]

    @cached_property
    def finished(self) -> list[tuple[Planned, Record]]:
        return [(trial, record) for trial, record in self.trials if record]

    @property
    def complete(self) -> bool:
        """False if a planned trial failed or has not run."""
        return len(self.finished) == len(self.trials)

    @cached_property
    def comparison(self) -> Comparison:
        return compare(self.manifest, self.trials)

    @cached_property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self.comparison.flat())

    @cached_property
    def scores(self) -> pd.DataFrame:
        rows = [
            (*_keys(trial).values(), metric, math.nan if value is None else value, record["tested"])
            for trial, record in self.finished
            for metric, value in record["metrics"].items()
        ]
        return pd.DataFrame(rows, columns=[*KEYS, "metric", "value", "n"])

    @cached_property
    def predictions(self) -> pd.DataFrame:
        records = Records(self.out)
        frames = [pd.DataFrame(_keys(trial) | records.predictions(trial["hash"])) for trial, _ in self.finished]
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=[*KEYS, "id", "patient"])

    @cached_property
    def splits(self) -> pd.DataFrame:
        rows = [
            (int(number), *self.manifest["samples"][index], part)
            for number, parts in self.manifest["folds"].items()
            for part, indices in parts.items()
            for index in indices
        ]
        return pd.DataFrame(rows, columns=["fold", "id", "patient", "part"])


def _keys(trial: Planned) -> dict[str, object]:
    return {key: value for key, value in trial.items() if key in KEYS}
