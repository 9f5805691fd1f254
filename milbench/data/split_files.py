"""Split files of CLAM, MCAT, PANTHER, Patho-Bench, STAMP, MIL_BASELINE and torchmil, as lists of ids."""

import glob
import json
import re
from pathlib import Path
from typing import NamedTuple

from milbench.data import limits
from milbench.data.sources import require_data
from milbench.data.spec import DataSpec, SplitSpec
from milbench.data.tables import Cell, Table, column_key, read_table
from milbench.data.values import class_key, is_missing, parse_flags
from milbench.errors import InputError, Problems, some

PARTS = {"train": "train", "training": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}
CLAM_FILE = re.compile(r"splits?_?(\d+)(_bool)?\.(csv|tsv|xlsx|csv\.zip)", re.IGNORECASE)
PANTHER_FOLDER = re.compile(r".*k=(\d+)")
FOLD_COLUMN = re.compile(r"fold_?(\d+)")
ID_COLUMNS = ("slide_id", "bag_name", "case_id")


class ListedFold(NamedTuple):
    number: int
    path: Path
    parts: dict[str, list[Cell]]


def read_split_files(data: DataSpec, spec: SplitSpec) -> list[ListedFold]:
    """`splits.files` names a file, a folder, or a pattern that matches several of either."""
    assert spec.files
    target = data.path(spec.files)
    paths = [target] if target.exists() else [data.root / p for p in glob.glob(spec.files, root_dir=data.root)]  # noqa: PTH207
    if not paths:
        require_data(data, spec.files)
        raise InputError(f"The splits {target} do not exist.")
    if target.is_dir() and not (target / "train.csv").exists():
        paths = _contents(target)
    # CLAM writes two more files for each fold, which a pattern such as splits_*.csv matches too.
    extras = {path.with_stem(f"{path.stem}_{extra}") for path in paths for extra in ("bool", "descriptor") if path.name}
    paths = sorted(set(paths) - extras, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(12), str(path)))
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
    found = (
        [path for path in entries if CLAM_FILE.fullmatch(path.name)]
        or [path for path in entries if (path / "train.csv").is_file()]
        or [path for path in entries if path.name in ("k=all.tsv", "splits.json", "splits.csv")]
    )
    if not found:
        raise InputError(
            f"{folder} holds no splits_<k>.csv, no k=all.tsv and no folders with a train.csv. "
            "For other names, make splits.files a pattern with *."
        )
    return found


def _id_column(table: Table, data: DataSpec) -> list[Cell]:
    names = [name for name in (data.slide, *ID_COLUMNS[:2], data.patient, "case_id") if name and table.has(name)]
    return table.column(names[0] if names else data.slide, "data.slide")


def _read_folder(folder: Path, number: int, data: DataSpec, spec: SplitSpec) -> list[ListedFold]:
    if not (folder / spec.test_file).is_file() and (others := sorted(path.name for path in folder.glob("test*"))):
        raise InputError(f"{folder} has no {spec.test_file}. Set splits.test_file to one of {some(others)}.")
    files = {"train": folder / "train.csv", "val": folder / "val.csv", "test": folder / spec.test_file}
    expected = [data.slide, *ID_COLUMNS]
    parts = {part: _id_column(read_table(path, expected), data) for part, path in files.items() if path.is_file()}
    return [ListedFold(number, folder, parts)]


def _read_file(path: Path, number: int, data: DataSpec) -> list[ListedFold]:
    if path.suffix.lower() == ".json":
        return _read_stamp(path)
    table = read_table(path, [*PARTS, data.slide, *ID_COLUMNS, "fold_0", "fold_1", "split", "train_slide_path"])
    if numbered := {name: found for name in table.header if (found := FOLD_COLUMN.fullmatch(column_key(name)))}:
        ids = _id_column(table, data)
        return [ListedFold(int(found[1]), path, _by_name(ids, table.column(name))) for name, found in numbered.items()]
    if table.has("split"):
        return [ListedFold(number, path, _by_name(_id_column(table, data), table.column("split")))]
    names = [name for name in table.header if _part(name)]
    columns = {_part(name): table.column(name) for name in names}
    if "train" not in columns or len(columns) < len(names):
        raise InputError(f"{path} needs one `train` column, and `val` or `test`; it has {some(table.header, 12)}.")
    # A misspelt test column would silently make the validation part the test part.
    others = [name for name in table.header if "test" in column_key(name) and not column_key(name).endswith("label")]
    if "test" not in columns and others:
        raise InputError(f"{path} has no `test` column, but has '{others[0]}'. Rename it.")
    texts = {class_key(text) for text in {cell.text for cell in columns["train"][:50]}}
    if texts & {"true", "false"} or texts - {""} in ({"0", "1"}, {"1"}):
        ids = table.column_at(table.header.index("") if "" in table.header else 0)
        ids = _id_column(table, data) if any(map(table.has, (data.slide, *ID_COLUMNS))) else ids
        return [ListedFold(number, path, _by_flag(ids, columns))]
    parts = {part: [cell for cell in cells if not is_missing(cell)] for part, cells in columns.items()}
    return [ListedFold(number, path, parts)]


def _part(column: str) -> str:
    return PARTS.get(column_key(column).removesuffix("_slide_path"), "")


def _read_stamp(path: Path) -> list[ListedFold]:
    try:
        with path.open("rb") as file:
            folds = json.loads(file.read(limits.TABLE_BYTES))["splits"]
        return [
            ListedFold(
                number,
                path,
                {p: [Cell(str(name), path, 0) for name in fold[f"{p}_patients"]] for p in ("train", "test")},
            )
            for number, fold in enumerate(folds)
        ] or [ListedFold(0, path, {})]
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(
            f"{path} is not STAMP's list of `splits`, each with train_patients and test_patients."
        ) from error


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
