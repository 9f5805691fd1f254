"""A run's records as data frames."""

import math
from dataclasses import dataclass, fields
from functools import cache, cached_property
from pathlib import Path

import pandas as pd

from milbench.experiment.cells import Cell, fill_cells
from milbench.experiment.manifest import Manifest, Planned
from milbench.experiment.records import Record, Records
from milbench.reporting.compare import compare
from milbench.reporting.comparison import Comparison, Difference, column_of
from milbench.reporting.trials import Blocks, group_trials


@dataclass
class Results:
    """What `milbench.run` and `milbench.report` return. The frames are those of the CSV files."""

    out: Path
    manifest: Manifest

    @cached_property
    def cells(self) -> list[Cell]:
        return fill_cells(self.manifest["trials"], cache(Records(self.out).read))

    @cached_property
    def finished(self) -> list[tuple[Planned, Record]]:
        return [(planned, record) for planned, record in self.cells if record]

    @property
    def complete(self) -> bool:
        """False if a trial that the table needs failed or has not run."""
        return len(self.finished) == len(self.cells)

    @cached_property
    def blocks(self) -> Blocks:
        return group_trials(self.finished, Records(self.out).predictions, self.manifest["classes"])

    @cached_property
    def comparison(self) -> Comparison:
        return compare(self.manifest, self.cells, self.blocks)

    @cached_property
    def differences(self) -> pd.DataFrame:
        names = [field.name for field in fields(Difference)]
        return pd.DataFrame(map(vars, self.comparison.differences), columns=names)

    @cached_property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self.comparison.flat())

    @cached_property
    def scores(self) -> pd.DataFrame:
        rows = [
            (*self._keys(planned), column_of(planned, metric), math.nan if value is None else value, record["tested"])
            for planned, record in self.finished
            for metric, value in record["metrics"].items()
        ]
        return pd.DataFrame(rows, columns=[*self._key_names, "metric", "value", "n"])

    @cached_property
    def predictions(self) -> pd.DataFrame:
        return self._predictions(external=False)

    @cached_property
    def external_predictions(self) -> pd.DataFrame:
        return self._predictions(external=True)

    @cached_property
    def tuning(self) -> pd.DataFrame:
        """The value that each fold and seed of a tuned row chose."""
        rows = [
            (*self._keys(planned), setting, value)
            for planned, _ in self.finished
            for setting, value in planned["tuned"].items()
            if not planned["cohort"]
        ]
        return pd.DataFrame(rows, columns=[*self._key_names, "setting", "value"], dtype=object)

    @cached_property
    def splits(self) -> pd.DataFrame:
        rows = [
            (int(number), *self.manifest["samples"][index][:2], part)
            for number, parts in self.manifest["folds"].items()
            for part, indices in parts.items()
            for index in indices
        ]
        return pd.DataFrame(rows, columns=["fold", "id", "patient", "part"])

    @property
    def _key_names(self) -> list[str]:
        return ["features", "aggregator", "fold", "seed"] + ["draw"] * ("fewshot" in self.manifest["benchmark"])

    def _keys(self, planned: Planned) -> list[object]:
        return [planned.get(name) for name in self._key_names]

    def _predictions(self, external: bool) -> pd.DataFrame:
        records = Records(self.out)
        columns: dict[str, list[object]] = {name: [] for name in ["cohort"] * external + self._key_names}
        keys = list(columns)
        for planned, record in self.finished:
            if bool(planned["cohort"]) == external:
                repeated = {name: [planned.get(name)] * record["tested"] for name in keys}
                for name, values in (repeated | records.predictions(planned["hash"])).items():
                    columns.setdefault(name, []).extend(values)
        return pd.DataFrame(columns)
