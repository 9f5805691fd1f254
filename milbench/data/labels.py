"""The label table to one row per slide."""

from itertools import pairwise
from typing import NamedTuple

from milbench.core import Outcome, Task
from milbench.data.patients import patients_of, sites_of
from milbench.data.spec import BARCODE, NONE, DataSpec
from milbench.data.tables import Cell, read_table
from milbench.data.values import are_numbers, parse_classes, parse_flags, parse_times
from milbench.errors import InputError, Problems, some
from milbench.tasks import Classification, Grading, Survival


class LabelRow(NamedTuple):
    slide: Cell
    patient: str
    site: str
    outcome: Outcome | None


def read_labels(spec: DataSpec, task_name: str, problems: Problems) -> tuple[Task, list[LabelRow]]:
    survival = task_name == Survival.name
    columns = _read_columns(spec, ["time", "event", "censored"] if survival else ["label"])
    slides = columns["slide"]
    if blank := [cell.place for cell in slides if not cell.text]:
        raise InputError(f"The column '{spec.slide}' is blank in {some(blank)}.")
    task, outcomes = _survival(spec, columns, problems) if survival else _classes(spec, task_name, columns, problems)
    patients = [cell.text for cell in slides]
    with problems.collect():
        patients = patients_of(slides, spec.patient, columns.get("patient", []), problems)
    sites = sites_of(slides, spec.site, columns.get("site", []), problems)
    return task, [LabelRow(*row) for row in zip(slides, patients, sites, outcomes, strict=True)]


def _read_columns(spec: DataSpec, outcome_keys: list[str]) -> dict[str, list[Cell]]:
    names = {key: name for key in ["slide", *outcome_keys] if (name := getattr(spec, key))}
    names |= {key: name for key in ("patient", "site") if (name := getattr(spec, key)) not in (None, BARCODE, NONE)}
    columns: dict[str, list[Cell]] = {key: [] for key in names}
    problems = Problems()
    for file in spec.labels:
        table = read_table(spec.root / file, names.values())
        for key, name in names.items():
            with problems.collect():
                columns[key] += table.column(name, f"data.{key}")
        if not table.rows:
            problems.add(f"{table.path} has a header but no rows.")
    problems.raise_any()
    return columns


def _survival(spec: DataSpec, columns: dict[str, list[Cell]], problems: Problems) -> tuple[Task, list[Outcome | None]]:
    times = parse_times(columns["time"], str(spec.time), problems)
    flags = parse_flags(columns["event" if spec.event else "censored"], str(spec.event or spec.censored), problems)
    return Survival(), [
        None if time is None or flag is None else Outcome(flag if spec.event else 1 - flag, time)
        for time, flag in zip(times, flags, strict=True)
    ]


def _classes(
    spec: DataSpec, task_name: str, columns: dict[str, list[Cell]], problems: Problems
) -> tuple[Task, list[Outcome | None]]:
    classes, labels = parse_classes(columns["label"], spec.label, spec.classes, problems)
    if len(classes) < 2:
        raise InputError(f"The column '{spec.label}' needs two classes or more, but has {some(classes) or 'none'}.")
    grading = task_name == Grading.name
    if grading and not spec.classes:
        if not are_numbers(classes):
            problems.add(f"Grading needs the order of {some(classes, 20)}: list them, lowest first, as data.classes.")
        elif len({round(float(b) - float(a), 9) for a, b in pairwise(classes)}) > 1:
            problems.add(
                f"The grades {some(classes, 20)} are unevenly spaced, but kappa counts one step between neighbours. "
                "Mend any stray grade, or confirm the scale by listing it as data.classes."
            )
    task = Grading(classes) if grading else Classification(classes)
    return task, [None if label is None else Outcome(label) for label in labels]
