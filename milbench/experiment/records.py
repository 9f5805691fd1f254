"""Trial records: the truth from which MLflow and every table are rebuilt."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypedDict

from milbench.errors import InputError
from milbench.files import digest, published, remove

FORMAT = 1
RECORD, PREDICTIONS, WEIGHTS = "record.json", "predictions.json", "weights.safetensors"


class Seen(TypedDict):
    """What a model was trained or validated on."""

    patients: list[str]
    bags: list[str]  # digests of the features


class Record(TypedDict):
    hash: str
    identity: dict[str, Any]
    title: str
    encoder: str
    in_dim: int
    unit: str
    task: dict[str, Any]  # class names or time bins
    seen: Seen
    curves: list[dict[str, float | None]]
    best_epoch: int
    metrics: dict[str, float | None]  # None where undefined
    tested: int
    cluster_sizes: list[list[int]]  # of some test bags; empty for a method without clusters
    parameters: int
    started: float
    seconds: float
    peak_memory: int
    versions: dict[str, str]


def check_format(stored: dict[str, Any], path: Path) -> None:
    if stored["format"] > FORMAT:
        raise InputError(f"{path} has format {stored['format']}, but this milbench reads up to {FORMAT}. Upgrade it.")


class Records:
    def __init__(self, out: Path) -> None:
        self.folder = out / "trials"

    def write(self, record: Record, predictions: dict[str, list[Any]], weights: bytes) -> None:
        files = {PREDICTIONS: json.dumps(predictions).encode(), WEIGHTS: weights}
        body = json.loads(json.dumps(record, default=repr), parse_constant=lambda _: None)
        checksums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        stored = {"format": FORMAT, **body, "checksums": checksums | {RECORD: digest(body)}}
        files[RECORD] = json.dumps(stored, indent=1).encode()
        self.folder.mkdir(exist_ok=True)
        with published(self.folder / record["hash"]) as draft:
            draft.mkdir()
            for name, content in files.items():
                (draft / name).write_bytes(content)

    def read(self, name: str, verify: tuple[str, ...] = (PREDICTIONS,)) -> Record | None:
        """None if the record is absent, or if it or one of the files to `verify` is damaged."""
        folder = self.folder / name
        try:
            stored = json.loads((folder / RECORD).read_bytes())
            check_format(stored, folder)
            checksums = stored.pop("checksums")
            del stored["format"]
            whole = stored["hash"] == name and checksums[RECORD] == digest(stored)
            for file in verify:
                with (folder / file).open("rb") as content:
                    whole &= hashlib.file_digest(content, "sha256").hexdigest() == checksums[file]
        except InputError:
            raise
        except FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError:
            return None
        return stored if whole else None

    def is_whole(self, name: str) -> bool:
        return self.read(name, (PREDICTIONS, WEIGHTS)) is not None

    def exists(self, name: str) -> bool:
        return (self.folder / name).exists()

    def discard(self, name: str) -> None:
        remove(self.folder / name)

    def copy_from(self, other: Records, name: str) -> None:
        self.folder.mkdir(exist_ok=True)
        with published(self.folder / name) as draft:
            shutil.copytree(other.folder / name, draft)

    def predictions(self, name: str) -> dict[str, list[Any]]:
        return json.loads((self.folder / name / PREDICTIONS).read_bytes())

    def __iter__(self) -> Iterator[Record]:
        return filter(None, (self.read(path.name, ()) for path in sorted(self.folder.glob("[!.]*"))))
