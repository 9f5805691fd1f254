"""The folds of a cohort: generated or read, free of leaks, each with a validation part."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from milbench.data.cohort import Cohort
from milbench.data.ids import IdIndex
from milbench.data.leaks import find_leaks
from milbench.data.spec import DataSpec, SplitSpec
from milbench.data.split_files import ListedFold, read_split_files
from milbench.data.stratify import deal
from milbench.errors import InputError, Problems, count, some

VALIDATION_SHARE = 0.15

Parts = dict[str, list[int]]  # train, val and test, as positions in `Cohort.samples`


class Fold(NamedTuple):
    number: int
    train: list[int]
    val: list[int]
    test: list[int]

    @property
    def parts(self) -> Parts:
        return {"train": self.train, "val": self.val, "test": self.test}

    def seen(self, selection: str) -> list[int]:
        """The samples that shape a model, by training it or by choosing its epoch."""
        return self.train + (self.test if selection == "best_test_score" else []) + self.val


@dataclass
class Splits:
    folds: list[Fold] = field(default_factory=list)
    unmatched: list[str] = field(default_factory=list)  # ids of the split files that are not in the label table
    unassigned: int = 0  # samples in no part of any fold
    dropped: dict[int, int] = field(default_factory=dict)  # by fold: samples taken out of training to stop a leak
    leaked: dict[int, int] = field(default_factory=dict)  # by fold: test samples exposed by leaks that were kept
    val_is_test: bool = False


def make_splits(cohort: Cohort, data: DataSpec, spec: SplitSpec, validate: bool, problems: Problems) -> Splits:
    """Without `validate`, no validation part is cut."""
    splits = Splits()
    drafts = _from_files(cohort, data, spec, splits, problems) if spec.files else _generate(cohort, spec)
    used = {index for _, _, parts in drafts for part in parts.values() for index in part}
    splits.unassigned = len(cohort.samples) - len(used)
    stopping = []
    for number, origin, parts in drafts:
        if validate and not parts["val"] and parts["train"]:
            parts["train"], parts["val"] = _cut_validation(cohort, parts["train"], [spec.seed, number])
        leaks = find_leaks(cohort, parts)
        if leaks and spec.leaks == "stop":
            stopping.append(f"{origin}: {'; '.join(leak.description for leak in leaks)}")
        elif leaks and spec.leaks == "keep":
            splits.leaked[number] = len(set().union(*(leak.exposed for leak in leaks if leak.held_out == "test")))
        elif leaks:
            splits.dropped[number] = len(set().union(*(leak.culprits for leak in leaks)))
            for leak in leaks:
                parts[leak.source] = [index for index in parts[leak.source] if index not in leak.culprits]
        splits.folds.append(Fold(number, **parts))
    if stopping:
        problems.add(
            "\n    ".join(["The splits leak.", *stopping])
            + "\n  Set splits.leaks to `drop` to take those out of training, or to `keep` to reproduce a publication."
        )
    _check_parts(cohort, splits.folds, validate, problems)
    return splits


def _generate(cohort: Cohort, spec: SplitSpec) -> list[tuple[int, str, Parts]]:
    samples = cohort.samples
    groups = [sample.site if spec.by == "site" else sample.patient for sample in samples]
    if spec.by == "site":
        if not all(groups):
            raise InputError("splits.by is site, but the sites are unknown. Name their column as data.site.")
        last_site = {sample.patient: sample.site for sample in samples}
        if torn := sorted({sample.patient for sample in samples if sample.site != last_site[sample.patient]}):
            raise InputError(f"Folds cannot keep both sites and patients whole: {some(torn)} are in two sites.")
    if len(set(groups)) < spec.folds:
        raise InputError(f"Too few {spec.by}s: {count(len(set(groups)), spec.by)} cannot fill {spec.folds} folds.")
    dealt = deal(groups, [sample.outcome.label for sample in samples], [1.0] * spec.folds, [spec.seed])
    drafts = []
    for number in range(spec.folds):
        parts: Parts = {"train": [], "val": [], "test": []}
        for index, fold in enumerate(dealt):
            parts["test" if fold == number else "train"].append(index)
        drafts.append((number, f"fold {number}", parts))
    return drafts


def _cut_validation(cohort: Cohort, training: list[int], seed: Sequence[int]) -> tuple[list[int], list[int]]:
    samples = [cohort.samples[index] for index in training]
    patients, labels = [sample.patient for sample in samples], [sample.outcome.label for sample in samples]
    dealt = dict(zip(training, deal(patients, labels, [1 - VALIDATION_SHARE, VALIDATION_SHARE], seed), strict=True))
    return [index for index in training if not dealt[index]], [index for index in training if dealt[index]]


def _from_files(
    cohort: Cohort, data: DataSpec, spec: SplitSpec, splits: Splits, problems: Problems
) -> list[tuple[int, str, Parts]]:
    listed = read_split_files(data, spec)
    samples_of = _match_ids(cohort, listed, spec, problems)
    splits.unmatched = list(
        {
            cell.text: str(cell)
            for fold in reversed(listed)
            for cells in fold.parts.values()
            for cell in cells
            if cell.text not in samples_of
        }.values()
    )
    untested = [fold.path.name for fold in listed if not fold.parts.get("test")]
    if 0 < len(untested) < len(listed):
        raise InputError(f"There is no test part in {some(untested)}, though the other folds of {spec.files} have one.")
    drafts = []
    for fold in listed:
        cells = {part: fold.parts.get(part, []) for part in ("train", "val", "test")}
        if not cells["test"]:
            cells["val"], cells["test"] = [], cells["val"]
            splits.val_is_test = True
        parts = {
            part: sorted({index for cell in cells[part] for index in samples_of.get(cell.text, [])}) for part in cells
        }
        if not (cells["train"] and cells["test"]):
            raise InputError(
                f"{fold.path} lists no {'test' if cells['train'] else 'training'} ids for fold {fold.number}."
            )
        drafts.append((fold.number, f"fold {fold.number} ({fold.path.name})", parts))
    return drafts


def _match_ids(
    cohort: Cohort, listed: Sequence[ListedFold], spec: SplitSpec, problems: Problems
) -> dict[str, list[int]]:
    """The samples that each text stands for, reading all texts as slides or all as patients, whichever fits."""
    texts = sorted({cell.text for fold in listed for cells in fold.parts.values() for cell in cells})
    members: dict[str, dict[str, list[int]]] = {
        "slide": {slide: [] for slide in cohort.listed},
        "patient": {patient: [] for patient in cohort.listed.values()},
    }
    for index, sample in enumerate(cohort.samples):
        members["patient"][sample.patient].append(index)
        for slide in sample.slides:
            members["slide"][slide].append(index)
    readings = []
    for kind in [spec.ids] if spec.ids else members:
        known, matched, unclear = IdIndex(members[kind]), {}, Problems()
        for text in texts:
            with unclear.collect():
                if (name := known.find(text)) is not None:
                    matched[text] = members[kind][name]
        readings.append((matched, unclear))
    (best, unclear), *others = sorted(readings, key=lambda reading: -len(reading[0]))
    if not best and not cohort.patients_known:
        raise InputError(*problems.found)
    if not best:
        raise InputError(f"No id in {listed[0].path} is a slide or patient of the label table: {some(texts, 3)}.")
    if any(len(other) == len(best) and other != best for other, _ in others):
        raise InputError(
            f"The ids in {listed[0].path} could be slides or patients. Set splits.ids to slide or patient."
        )
    for problem in unclear.found:
        problems.add(f"{spec.files}: {problem}")
    return best


def _check_parts(cohort: Cohort, folds: Sequence[Fold], validate: bool, problems: Problems) -> None:
    if empty := [f.number for f in folds if not (f.train and f.test and (f.val or not validate))]:
        patients = count(len({sample.patient for sample in cohort.samples}), "usable patient")
        problems.add(f"Too few patients: with {patients}, fold {some(empty)} has no training, validation or test part.")
        return
    for name, numbers in absent_labels(cohort, folds, "train").items():
        problems.add(f"The training part of fold {some(numbers)} has no {name}.")


def absent_labels(cohort: Cohort, folds: Sequence[Fold], part: str) -> dict[str, list[int]]:
    """For each class (in survival, for events) that some fold's `part` lacks, the numbers of those folds."""
    task = cohort.task
    needed = {1: "events"} if task.time_to_event else {k: f"'{name}'" for k, name in enumerate(task.label_names())}
    absent: dict[str, list[int]] = {}
    for fold in folds:
        for label in sorted(
            needed.keys() - cohort.doubtful - {cohort.samples[index].outcome.label for index in fold.parts[part]}
        ):
            absent.setdefault(needed[label], []).append(fold.number)
    return absent
