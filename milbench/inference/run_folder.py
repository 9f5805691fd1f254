"""A finished run: its rows, its slides, and where its inputs lie."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from milbench.data.ids import IdIndex
from milbench.data.spec import DataSpec
from milbench.errors import InputError, some, suggest
from milbench.experiment.benchmark import External
from milbench.experiment.cells import Cell, fill_cells
from milbench.experiment.manifest import read_manifest
from milbench.experiment.records import Records
from milbench.experiment.study import located


class KnownSlide(NamedTuple):
    position: int  # of its sample in the manifest
    sample: str
    patient: str
    bag: Sequence[str]  # the sample's slides, in training order


class RunFolder:
    def __init__(self, folder: str | Path, data: str | Path | None = None) -> None:
        """`data` replaces the data root, which may have moved."""
        self.path = Path(folder).expanduser().resolve()
        self.manifest = read_manifest(self.path)
        self.benchmark = self.manifest["benchmark"]
        self.data = Path(data).expanduser() if data else None
        self.few_shot = bool(self.benchmark.get("fewshot"))
        self.scored = self.benchmark["fewshot"]["target"] if self.few_shot else self.benchmark
        self.externals: dict[str, dict[str, Any]] = self.benchmark.get("external", {})

    @cached_property
    def slides(self) -> dict[str, KnownSlide]:
        return {
            slide: KnownSlide(position, sample, patient, bag)
            for position, (sample, patient, bag) in enumerate(self.manifest["samples"])
            for slide in bag
        }

    @cached_property
    def slide_index(self) -> IdIndex:
        return IdIndex(self.slides)

    @cached_property
    def labels(self) -> dict[str, str]:
        """The benchmark's entry for each row."""
        return {trial["aggregator"]: trial["entry"] for trial in self.manifest["trials"] if trial["in_table"]}

    def encoder(self, asked: str | None) -> str:
        encoders = list(dict.fromkeys(trial["features"] for trial in self.manifest["trials"]))
        if asked is None and len(encoders) > 1:
            raise InputError(f"The run has models for several encoders. Choose with --encoder: {some(encoders, 25)}.")
        if asked is not None and asked not in encoders:
            raise InputError(f"The run has no encoder '{asked}'. {suggest(asked, encoders)}")
        return asked or encoders[0]

    def label(self, asked: str) -> str:
        """The row that a label means, or an aggregator's name if only one row has it."""
        if asked in self.labels:
            return asked
        names = {entry["label"]: entry["name"] for entry in self.benchmark["aggregators"]}
        rows = [row for row, entry in self.labels.items() if entry == asked]
        rows = rows or [row for row, entry in self.labels.items() if names[entry] == asked]
        if not rows:
            raise InputError(f"The run has no aggregator '{asked}'. {suggest(asked, self.labels)}")
        if len(rows) > 1:
            raise InputError(f"'{asked}' could mean several rows. Choose from: {some(map(repr, rows), 25)}.")
        return rows[0]

    def row(self, aggregator: str, encoder: str) -> list[Cell]:
        """A cell for each fold, seed and draw; in a tuned row, that of the candidate that validation chose."""
        wanted = (self.label(aggregator), encoder, "")
        trials = [t for t in self.manifest["trials"] if (t["aggregator"], t["features"], t["cohort"]) == wanted]
        return fill_cells(trials, lambda name: Records(self.path).read(name, ()))

    def data_spec(self, cohort: str = "") -> DataSpec:
        """Of an external cohort or, by default, of the cohort that the table is about."""
        return located(self._rooted(self.externals[cohort] if cohort else self.scored["data"]))

    def feature_path(self, encoder: str, cohort: str = "") -> Path:
        spec = self.data_spec(cohort)
        # A lone folder is paired with a lone encoder, whatever its name.
        return spec.path(spec.features.get(encoder, next(iter(spec.features.values()))))

    def inputs(self) -> list[Path]:
        """The tables and feature folders that the run read."""
        paths = [self.path / self.benchmark["quoted"]] if self.benchmark.get("quoted") else []
        for dataset in (self.benchmark, self.scored, *({"data": data} for data in self.externals.values())):
            spec = self._rooted(dataset["data"])
            if not spec.simulated:
                paths += [spec.path(name) for name in (*spec.labels, spec.slide_table, *spec.features.values()) if name]
                if splits := dataset.get("splits", {}).get("files"):
                    paths += [spec.path(splits), *spec.path(splits).rglob("*.csv")]
        return paths

    def _rooted(self, stored: dict[str, Any]) -> DataSpec:
        return External.model_validate(stored | {"root": self.data or (self.path / stored.get("root", "")).resolve()})


def narrowed(cells: list[Cell], fold: int | None, seed: int | None, draw: int | None) -> list[Cell]:
    for key, wanted in {"fold": fold, "seed": seed, "draw": draw}.items():
        if wanted is not None:
            present = dict.fromkeys(cell.planned.get(key) for cell in cells)
            if wanted not in present:
                raise InputError(f"The run has no {key} {wanted}. Choose from: {some(present, 25)}.")
            cells = [cell for cell in cells if cell.planned.get(key) == wanted]
    return cells
