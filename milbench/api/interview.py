"""Works out a benchmark file from a feature folder, a label table and a user's answers."""

import csv
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from milbench.api.questions import Ask, Questions
from milbench.api.starter_file import starter_text
from milbench.data.cohort import load_cohort
from milbench.data.feature_folder import FeatureFolder
from milbench.data.file_faults import FileFault
from milbench.data.ids import barcode_patient, without_extension
from milbench.data.labels import read_labels
from milbench.data.spec import BARCODE, NONE, DataSpec
from milbench.data.tables import Table, read_table
from milbench.data.values import are_numbers, is_missing
from milbench.errors import InputError, Problems, count, some

TASKS = ("classification", "grading", "survival")
USUAL_COLUMNS = ("slide_id", "slide", "case_id", "patient", "filename", "image_id")


def interview(
    features: str | Path,
    labels: str | Path,
    out: Path,
    *,
    task: str | None = None,
    slide: str | None = None,
    patient: str | None = None,
    label: str | None = None,
    classes: str | Sequence[str] | None = None,
    time: str | None = None,
    event: str | None = None,
    censored: str | None = None,
    allow_missing: int | None = None,
    ask: Ask | None = None,
) -> str:
    """The text for the file `out`. What is neither given nor evident goes to `ask`."""
    if event and censored:
        raise InputError("Give only one of --event and --censored.")
    if (allow_missing or 0) < 0:
        raise InputError("--allow-missing cannot be negative.")
    folder = FeatureFolder(Path(features).expanduser())
    given = filter(None, (slide, patient, label, time, event, censored))
    table = read_table(Path(labels).expanduser(), [*USUAL_COLUMNS, *given])
    questions = Questions(ask)

    timed = bool(time or event or censored)
    task = questions.choose(task or ("survival" if timed else None), "What is the task?", "--task", TASKS)
    if (label or classes) if task == "survival" else timed:
        raise InputError("--time, --event and --censored are for survival; --label and --classes are for the others.")
    keys: dict[str, Any] = {"slide": _slide_column(table, folder, slide, questions)}
    others = [name for name in table.header if name and name != keys["slide"]]
    keys["patient"] = _patient_column(table, keys["slide"], patient, others, questions)
    others = [name for name in others if name != keys["patient"]]
    if task == "survival":
        keys |= _survival_columns(others, time, event, censored, questions)
    elif task:
        evident = others if len(others) == 1 else [name for name in others if name.casefold() == "label"]
        keys["label"] = questions.choose(
            label or next(iter(evident), None), "Which column holds the labels?", "--label", others
        )
    questions.open.raise_any()

    home = out.absolute().parent.resolve()
    data = DataSpec(features={"features": str(folder.folder)}, labels=[str(table.path)], **keys)
    if task != "survival":
        keys["classes"] = _class_order(table, data, classes, questions)
        questions.open.raise_any()
        data = data.model_copy(update={"classes": keys["classes"]})
    keys["allow_missing"] = _missing_rows(data, task, allow_missing, questions)
    questions.open.raise_any()

    paths = {"features": folder.folder.absolute(), "labels": table.path.absolute()}
    places = {key: os.path.relpath(path.parent.resolve() / path.name, home) for key, path in paths.items()}
    return starter_text(out.stem, task, places | keys)


def _slide_column(table: Table, folder: FeatureFolder, given: str | None, questions: Questions) -> str:
    names = [name for name in table.header if name]
    if not given:
        matches = {name: _matches(table, table.header.index(name), folder) for name in names}
        most = max(map(len, matches.values()))
        if not most:
            raise InputError(
                f"No named column of {table.path} has ids that match the files in {folder.folder}, "
                f"such as {some(folder.files, 3)}."
            )
        # Row numbers can match numbered files just as well as the true ids do.
        names = [name for name in names if len(matches[name]) > most / 2]
        given = names[0] if all(matches[name] == matches[names[0]] for name in names) else None
    return questions.choose(given, "Which column names the feature files?", "--slide", names)


def _matches(table: Table, column: int, folder: FeatureFolder) -> dict[str, int]:
    """The line that names each slide."""
    lines = {}
    for cell in table.column_at(column):
        with suppress(InputError):
            try:
                if files := folder.find(cell.text):
                    lines[files.slide] = cell.line
            except FileFault as fault:  # a match all the same, which the checks will report
                lines[str(fault.path)] = cell.line
    return lines


def _patient_column(table: Table, slide: str, given: str | None, others: list[str], questions: Questions) -> str:
    if not given and slide and all(barcode_patient(without_extension(c.text)) for c in table.column(slide) if c.text):
        return BARCODE
    question = f"Which column names the patient? Say {NONE} only if no patient has two slides."
    choices = [NONE, *others, *([slide, BARCODE] if given else [])]
    return questions.choose(given, question, "--patient", choices)


def _survival_columns(
    columns: list[str], time: str | None, event: str | None, censored: str | None, questions: Questions
) -> dict[str, str]:
    time = questions.choose(time, "Which column holds the time to the event or last visit?", "--time", columns)
    direction = "event" if event else "censored" if censored else ""
    either = "--event COLUMN (1 is an event) or --censored COLUMN (1 is no event)"
    flags = [name for name in columns if name != time]
    flag = questions.choose(
        event or censored, "Which column flags the outcome?", f"--{direction}" if direction else either, flags
    )
    if flag and not direction:
        question = f"Does 1 in '{flag}' mean that the event happened, or that the patient was censored?"
        direction = questions.choose(None, question, either, ("event", "censored"))
    return {"time": time, direction: flag}


def _class_order(
    table: Table, data: DataSpec, given: str | Sequence[str] | None, questions: Questions
) -> list[str] | None:
    """None where the labels are numbers, which order themselves."""
    found = Counter(cell.text for cell in table.column(data.label) if not is_missing(cell))
    if not given and are_numbers(list(found)):
        return None
    listed = some((f"{name} ({rows:,})" for name, rows in found.most_common()), 20)
    question = f"The labels are {listed}. What are the classes in order, the negative or lowest first?"
    given = given or questions.answer(f"{question} (separate them with commas)", "--classes A,B")
    names = next(csv.reader([given], skipinitialspace=True)) if isinstance(given, str) else map(str, given)
    return [name.strip() for name in names if name.strip()] or None


def _missing_rows(data: DataSpec, task: str, allowed: int | None, questions: Questions) -> int:
    # A wrong answer shows in the labels, and then nothing is written. Faults of the features come after the file.
    problems = Problems()
    with problems.collect():
        read_labels(data, task, problems)
    problems.raise_any()
    if allowed is not None:
        return allowed
    cohort = load_cohort(data, task, Problems())
    missing = [*cohort.without_features, *cohort.without_label]
    if not missing:
        return 0
    lacking = f"Features or a label are missing for {count(len(missing), 'row')}: {some(missing, 3)}."
    option = f"--allow-missing {len(missing)}"
    if questions.choose(None, f"{lacking} Go on without them?", option, ("yes", "no")) == "no":
        raise InputError(f"{lacking} Complete the data, or give {option}.")
    return len(missing)
