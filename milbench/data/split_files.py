"""Split files of CLAM, MCAT, PANTHER and Patho-Bench, as lists of ids."""

import glob
import re
from pathlib import Path
from typing import NamedTuple

from milbench.data.spec import DataSpec, SplitSpec
from milbench.data.tables import Cell, Table, column_key, read_table
from milbench.data.values import is_missing, parse_flags
from milbench.errors import InputError, Problems, some

PARTS = {"train": "train", "training": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}
CLAM_FILE = re.compile(r"splits?_?(\d+)(_bool)?\.(csv|tsv|xlsx|csv\.zip)", re.IGNORECASE)
PANTHER_FOLDER = re.compile(r".*k=(\d+)")
FOLD_COLUMN = re.compile(r"fold_?(\d+)")
FLAG_TEXTS = {"true", "false", "0", "1"}


class ListedFold(NamedTuple):
    number: int
    path: Path
    parts: dict[str, list[Cell]]


def read_split_files(data: DataSpec, spec: SplitSpec) -> list[ListedFold]:
    """`splits.files` names a file, a folder, or a pattern that matches several of either."""
    assert spec.files
    target = data.root / spec.files
    paths = [target] if target.exists() else sorted(data.root / p for p in glob.glob(spec.files, root_dir=data.root))  # noqa: PTH207
    if not paths:
        raise InputError(f"The splits {target} do not exist.")
    if target.is_dir() and not (target / "train.csv").exists():
        paths = _contents(target)
    folds: dict[int, ListedFold] = {}
    for position, path in enumerate(paths):
        named = CLAM_FILE.fullmatch(path.name) or PANTHER_FOLDER.fullmatch(path.name)
        number = int(named[1]) if named else position
        for fold in _read_folder(path, number, data, spec) if path.is_dir() else _read_file(path, number, data):
            if fold.number in folds:
                raise InputError(
                    f"Both {folds[fold.number].path} and {path} give fold {fold.number}. "
                    "Make splits.files a pattern, with *, that matches only one set."
                )
            folds[fold.number] = fold
    return [folds[number] for number in sorted(folds)]


def _contents(folder: Path) -> list[Path]:
    entries = sorted(folder.iterdir())
    clam = {path: named for path in entries if (named := CLAM_FILE.fullmatch(path.name))}
    as_lists = {named[1] for named in clam.values() if not named[2]}
    found = (
        [path for path, named in clam.items() if not (named[2] and named[1] in as_lists)]
        or [path for path in entries if (path / "train.csv").is_file()]
        or [path for path in entries if path.name == "k=all.tsv"]
    )
    if not found:
        raise InputError(f"{folder} holds no splits_<k>.csv, no k=all.tsv and no folders with a train.csv.")
    return found


def _id_column(table: Table, data: DataSpec) -> list[Cell]:
    names = [name for name in (data.slide, "slide_id", data.patient, "case_id") if name and table.has(name)]
    return table.column(names[0] if names else data.slide, "data.slide")


def _read_folder(folder: Path, number: int, data: DataSpec, spec: SplitSpec) -> list[ListedFold]:
    if not (folder / spec.test_file).is_file() and (others := sorted(path.name for path in folder.glob("test*"))):
        raise InputError(f"{folder} has no {spec.test_file}. Set splits.test_file to one of {some(others)}.")
    files = {"train": folder / "train.csv", "val": folder / "val.csv", "test": folder / spec.test_file}
    expected = [data.slide, "slide_id", "case_id"]
    parts = {part: _id_column(read_table(path, expected), data) for part, path in files.items() if path.is_file()}
    return [ListedFold(number, folder, parts)]


def _read_file(path: Path, number: int, data: DataSpec) -> list[ListedFold]:
    table = read_table(path, [*PARTS, data.slide, "slide_id", "case_id", "fold_0", "fold_1"])
    if numbered := {name: found for name in table.header if (found := FOLD_COLUMN.fullmatch(column_key(name)))}:
        ids = _id_column(table, data)
        return [ListedFold(int(found[1]), path, _by_name(ids, table.column(name))) for name, found in numbered.items()]
    names = [name for name in table.header if column_key(name) in PARTS]
    columns = {PARTS[column_key(name)]: table.column(name) for name in names}
    if "train" not in columns or len(columns) < len(names):
        raise InputError(f"{path} needs one `train` column, and `val` or `test`; it has {some(table.header, 12)}.")
    # A misspelt test column would silently make the validation part the test part.
    others = [name for name in table.header if "test" in column_key(name) and not column_key(name).endswith("label")]
    if "test" not in columns and others:
        raise InputError(f"{path} has no `test` column, but has '{others[0]}'. Rename it.")
    if all(cell.text.casefold() in FLAG_TEXTS for cell in columns["train"]):
        return [ListedFold(number, path, _by_flag(table.column_at(0), columns))]
    parts = {part: [cell for cell in cells if not is_missing(cell)] for part, cells in columns.items()}
    return [ListedFold(number, path, parts)]


def _by_name(ids: list[Cell], names: list[Cell]) -> dict[str, list[Cell]]:
    if stray := [cell for cell in names if cell.text.casefold() not in PARTS and not is_missing(cell)]:
        raise InputError(f"A fold's cells must be train, val or test, not {some(stray)}.")
    parts: dict[str, list[Cell]] = {}
    for cell, name in zip(ids, names, strict=True):
        if not is_missing(name):
            parts.setdefault(PARTS[name.text.casefold()], []).append(cell)
    return parts


def _by_flag(ids: list[Cell], columns: dict[str, list[Cell]]) -> dict[str, list[Cell]]:
    problems = Problems()
    flags = {part: parse_flags(cells, part, problems) for part, cells in columns.items()}
    problems.raise_any()
    return {part: [cell for cell, flag in zip(ids, flags[part], strict=True) if flag] for part in columns}
