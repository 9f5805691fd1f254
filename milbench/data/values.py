"""Cells to times, flags and classes. A missing value is None."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from milbench.data.tables import Cell
from milbench.errors import Problems, some

MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "<na>", "[not available]", "[not applicable]"}
FLAGS = {"0": 0, "1": 1, "false": 0, "true": 1, "no": 0, "yes": 1}
EVENT_FLAGS = FLAGS | {"alive": 0, "censored": 0, "dead": 1, "deceased": 1, "event": 1}
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


def is_missing(cell: Cell) -> bool:
    return cell.text.casefold() in MISSING


def number(text: str) -> float | None:
    return float(text.replace(",", ".")) if NUMBER.fullmatch(text) else None


def parse_times(cells: Sequence[Cell], column: str, problems: Problems) -> list[float | None]:
    times = [number(cell.text) for cell in cells]
    present = [(cell, time) for cell, time in zip(cells, times, strict=True) if not is_missing(cell)]
    if bad := [cell for cell, time in present if time is None or math.isinf(time)]:
        problems.add(f"The column '{column}' must hold plain numbers, but has {some(bad)}.")
    if negative := [cell for cell, time in present if time is not None and time < 0]:
        problems.add(f"The column '{column}' has negative times: {some(negative)}.")
    if unclear := _unclear_marks([cell for cell, time in present if time is not None]):
        problems.add(
            f"In the column '{column}', the mark in {some(unclear, 2)} may separate thousands or decimals. "
            "Save the numbers without thousands separators."
        )
    return times


def _unclear_marks(cells: Sequence[Cell]) -> list[Cell]:
    """A mark is decimal if some value cannot be read with it as a thousands separator."""
    commas, points = ([cell for cell in cells if mark in cell.text] for mark in ",.")
    if commas and points:
        return [commas[0], points[0]]
    # A point groups thousands only where the comma is decimal, and there the cells are not comma-separated.
    marked = commas or [cell for cell in points if cell.separator not in (",", "")]
    return marked if all(THOUSANDS.fullmatch(cell.text) for cell in marked) else []


def parse_flags(
    cells: Sequence[Cell], column: str, problems: Problems, words: dict[str, int] = FLAGS
) -> list[int | None]:
    flags = [words.get(class_key(cell.text)) for cell in cells]
    if bad := [cell for cell, flag in zip(cells, flags, strict=True) if flag is None and not is_missing(cell)]:
        worded = words is FLAGS and class_key(bad[0].text) in EVENT_FLAGS
        hint = " For such words, name the column as data.event." * worded
        problems.add(f"The column '{column}' must hold 0 or 1, but has {some(bad)}.{hint}")
    return flags


def parse_classes(
    cells: Sequence[Cell], column: str, declared: Sequence[str] | None, problems: Problems
) -> tuple[list[str], list[int | None]]:
    """The class names in order, and each cell's position among them."""
    classes = list(declared or _infer_classes([cell for cell in cells if not is_missing(cell)], column, problems))
    positions = {class_key(name): position for position, name in enumerate(classes)}
    if len(positions) < len(classes):
        problems.add(f"data.classes names a class twice: {some(classes, 20)}.")
    labels = [positions.get(class_key(cell.text)) for cell in cells]
    if stray := [cell for cell, label in zip(cells, labels, strict=True) if label is None and not is_missing(cell)]:
        problems.add(f"The column '{column}' has labels outside data.classes ({some(classes, 20)}): {some(stray)}.")
    return classes, labels


def are_numbers(classes: Sequence[str]) -> bool:
    return all(number(name) is not None for name in classes)


@lru_cache(1024)
def class_key(text: str) -> str:
    """Equal for spellings of one class: LUAD and luad, 1 and 1.0."""
    value = number(text)
    return text.casefold() if value is None else f"{value:.15g}"


def _infer_classes(cells: Sequence[Cell], column: str, problems: Problems) -> list[str]:
    spellings: dict[str, Counter[str]] = {}
    first: dict[str, Cell] = {}
    for cell in cells:
        spellings.setdefault(class_key(cell.text), Counter())[cell.text] += 1
        first.setdefault(cell.text, cell)
    if are_numbers(list(spellings)):
        return sorted(spellings, key=float)
    for texts in spellings.values():
        if len(texts) > 1 and not are_numbers(list(texts)):
            problems.add(
                f"The column '{column}' has labels that differ only in case: {some(first[text] for text in texts)}. "
                "Mend them, or list the classes under data.classes to read them as one."
            )
    return [spellings[key].most_common(1)[0][0] for key in sorted(spellings)]
