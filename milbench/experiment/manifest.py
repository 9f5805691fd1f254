"""run.json: which trials make up a folder's table, and what must be said beside it."""

import json
from pathlib import Path
from typing import Any, TypedDict, cast

from milbench.errors import InputError
from milbench.experiment.records import FORMAT, check_format
from milbench.files import digest

MANIFEST = "run.json"


class Planned(TypedDict):
    hash: str
    features: str
    aggregator: str  # the row's label
    entry: str  # the label of the benchmark's entry that the row comes from
    swept: dict[str, Any]  # this row's values of the entry's grids
    tuned: dict[str, Any]  # this candidate's values of the tuned settings
    fold: int
    seed: int
    draw: int  # of the few-shot slides
    cohort: str  # the external cohort that it scores, or empty
    trained: str  # the trial that trained the model, which may be this one
    in_table: bool  # False for the source of a few-shot trial


class Quoted(TypedDict):
    features: str
    aggregator: str
    metric: str
    mean: float
    sd: float | None
    source: str


class Manifest(TypedDict):
    name: str
    key: str  # the same for every run of this benchmark on the same data and splits
    task: str
    classes: list[str]  # empty for survival
    unit: str  # slide or patient
    simulated: bool
    slides: int  # evaluated
    patients: int
    selection: str
    summary: list[str]
    notes: list[str]
    quoted: list[Quoted]
    benchmark: dict[str, Any]  # resolved, with paths relative to the run's folder
    tracking_uri: str | None
    trials: list[Planned]
    samples: list[tuple[str, str, list[str]]]  # id, patient and slides
    left_out: dict[str, str]  # the patient of each slide that the label table lists but the run could not use
    outcomes: list[tuple[int, float]]  # of `samples`: the class or event, and the time
    folds: dict[str, dict[str, list[int]]]  # by number, then by part: positions in `samples`


def manifest_file(manifest: Manifest) -> dict[str, str]:
    return {MANIFEST: json.dumps({"format": FORMAT, "checksum": digest(manifest), **manifest}, default=repr)}


def stored_manifest(out: Path) -> Manifest | None:
    """None if it is absent or damaged."""
    try:
        stored = json.loads((out / MANIFEST).read_bytes())
    except FileNotFoundError, NotADirectoryError, ValueError:
        return None
    if not isinstance(stored, dict) or not isinstance(stored.get("format"), int):
        return None
    check_format(stored, out / MANIFEST)
    del stored["format"]
    return cast(Manifest, stored) if stored.pop("checksum", None) == digest(stored) else None


def read_manifest(out: Path) -> Manifest:
    if not (out / MANIFEST).is_file():
        raise InputError(f"{out} is not the output folder of a run: it has no {MANIFEST}.")
    if (manifest := stored_manifest(out)) is None:
        raise InputError(f"{out / MANIFEST} is damaged. Run the benchmark again: finished trials are kept.")
    return manifest
