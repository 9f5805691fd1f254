"""The label table to one row per slide."""

from itertools import compress, pairwise
from typing import NamedTuple

from milbench.core import Outcome, Task
from milbench.data.patients import group_key, patients_of, sites_of
from milbench.data.spec import BARCODE, NONE, DataSpec
from milbench.data.tables import Cell, read_table
from milbench.data.values import EVENT_FLAGS, FLAGS, are_numbers, is_missing, parse_classes, parse_flags, parse_times
from milbench.errors import InputError, Problems, some
from milbench.tasks import Classification, Grading, Survival

Columns = dict[str, list[Cell]]  # by the key of `data` that names them


class LabelRow(NamedTuple):
    slide: Cell
    patient: str
    site: str
    outcome: Outcome | None
    blank: bool  # the outcome is absent, rather than faulty


def read_labels(spec: DataSpec, task_name: str, problems: Problems) -> tuple[Task, list[LabelRow]]:
    survival = task_name == Survival.name
    outcome_keys = ["time", "event" if spec.event else "censored"] if survival else ["label"]
    columns = _read_columns(spec, outcome_keys, problems)
    slides = columns["slide"]
    task, outcomes = _survival(spec, columns, problems) if survival else _classes(spec, task_name, columns, problems)
    patients = [""] * len(slides)  # stays so if they cannot be known
    with problems.collect():
        patients = patients_of(slides, spec.patient, columns.get("patient", []), problems)
    sites = sites_of(
        slides, spec.site, columns.get("site", []), [outcome is not None for outcome in outcomes], problems
    )
    blank = [any(map(is_missing, cells)) for cells in zip(*(columns[key] for key in outcome_keys), strict=True)]
    return task, [LabelRow(*row) for row in zip(slides, patients, sites, outcomes, blank, strict=True)]


def _read_columns(spec: DataSpec, outcome_keys: list[str], problems: Problems) -> Columns:
    names = {key: getattr(spec, key) for key in ["slide", *outcome_keys]}
    names |= {key: name for key in ("patient", "site") if (name := getattr(spec, key)) not in (None, BARCODE, NONE)}
    columns = _joined(spec, spec.slide_table, names) if spec.slide_table else _stacked(spec, spec.labels, names)
    named = [bool(cell.text) for cell in columns["slide"]]
    # A row with nothing in any column that we use is a note or a footer.
    rows = zip(*columns.values(), strict=True)
    if blank := [row[0].place for row in rows if not row[0].text and any(cell.text for cell in row)]:
        problems.add(f"The column '{spec.slide}' is blank in {some(blank)}.")
    if not any(named):
        raise InputError(*problems.found or [f"The column '{spec.slide}' is blank."])
    return {key: list(compress(columns[key], named)) for key in names}


def _stacked(spec: DataSpec, files: list[str], names: dict[str, str]) -> Columns:
    columns: Columns = {key: [] for key in names}
    problems = Problems()
    for file in files:
        table = read_table(spec.path(file), names.values())
        for key, name in names.items():
            with problems.collect():
                columns[key] += table.column(name, f"data.{key}")
        if not table.rows:
            problems.add(f"{table.path} has a header but no rows.")
    problems.raise_any()
    return columns


def _joined(spec: DataSpec, slide_table: str, names: dict[str, str]) -> Columns:
    """STAMP's two tables as one. A slide of no listed patient lacks a label; a patient with no slide, features."""
    if "patient" not in names:
        raise InputError("data.slide_table needs data.patient, the column that it shares with data.labels.")
    slides = _stacked(spec, [slide_table], {key: names[key] for key in ("slide", "patient")})
    clinical = _stacked(spec, spec.labels, {key: name for key, name in names.items() if key != "slide"})
    rows_of: dict[str, list[int]] = {}
    for number, cell in enumerate(clinical["patient"]):
        rows_of.setdefault(group_key(cell.text), []).append(number)
    listed = {group_key(cell.text) for cell in slides["patient"]}
    slideless = [(cell, cell) for cell in clinical["patient"] if group_key(cell.text) not in listed]
    columns: Columns = {key: [] for key in names}
    for slide, patient in [*zip(slides["slide"], slides["patient"], strict=True), *slideless]:
        for row in rows_of.get(group_key(patient.text)) or [-1]:
            cells = {key: clinical[key][row] if row >= 0 else slide._replace(text="") for key in clinical}
            for key, cell in (cells | {"slide": slide, "patient": patient}).items():
                columns[key].append(cell)
    return columns


def _survival(spec: DataSpec, columns: Columns, problems: Problems) -> tuple[Task, list[Outcome | None]]:
    times = parse_times(columns["time"], str(spec.time), problems)
    key, words = ("event", EVENT_FLAGS) if spec.event else ("censored", FLAGS)
    flags = parse_flags(columns[key], getattr(spec, key), problems, words)
    return Survival(), [
        None if time is None or flag is None else Outcome(flag if spec.event else 1 - flag, time)
        for time, flag in zip(times, flags, strict=True)
    ]


def _classes(spec: DataSpec, task_name: str, columns: Columns, problems: Problems) -> tuple[Task, list[Outcome | None]]:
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
