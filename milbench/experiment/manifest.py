"""run.json: which trials make up a folder's table, and what must be said beside it."""

import json
from pathlib import Path
from typing import Any, TypedDict

from milbench.errors import InputError
from milbench.experiment.records import FORMAT, check_format
from milbench.files import write_text

MANIFEST = "run.json"


class Planned(TypedDict):
    features: str
    aggregator: str  # the row's label
    fold: int
    seed: int
    hash: str


class Manifest(TypedDict):
    name: str
    key: str  # the same for every run of this benchmark on the same data and splits
    task: str
    simulated: bool
    slides: int  # evaluated
    patients: int
    selection: str
    summary: list[str]
    notes: list[str]
    benchmark: dict[str, Any]  # resolved, with paths relative to the run's folder
    tracking_uri: str | None
    trials: list[Planned]
    samples: list[tuple[str, str]]  # id and patient
    folds: dict[str, dict[str, list[int]]]  # by number, then by part: positions in `samples`


def write_manifest(out: Path, manifest: Manifest) -> None:
    write_text(out / MANIFEST, json.dumps({"format": FORMAT, **manifest}))


def read_manifest(out: Path) -> Manifest:
    path = out / MANIFEST
    if not path.is_file():
        raise InputError(f"{out} is not the output folder of a run: it has no {MANIFEST}.")
    try:
        stored = json.loads(path.read_bytes())
    except ValueError:
        stored = None
    if not isinstance(stored, dict) or "format" not in stored:
        raise InputError(f"{path} is damaged. Run the benchmark again: finished trials are kept.")
    check_format(stored, path)
    return stored  # type: ignore[return-value]
