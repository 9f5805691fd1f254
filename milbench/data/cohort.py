"""Joins the label table with the feature folders, into the samples that are trained on and scored."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from milbench.core import Outcome, Task
from milbench.data.feature_folder import FeatureFolder, SlideFiles
from milbench.data.feature_readers import read_slide
from milbench.data.ids import without_extension
from milbench.data.labels import LabelRow, read_labels
from milbench.data.spec import DataSpec
from milbench.data.survey import OnRead, SurveyedSlide, survey
from milbench.errors import InputError, Problems, some

FEWEST_OF_AN_UNDECLARED_CLASS = 3


class Sample(NamedTuple):
    """One bag: a slide, or all of a patient's slides."""

    id: str
    patient: str
    site: str  # empty if unknown
    slides: tuple[str, ...]
    outcome: Outcome


@dataclass(frozen=True)
class Cohort:
    task: Task
    unit: str  # slide or patient
    samples: list[Sample]  # sorted by id, so that the order of the table's rows changes nothing
    encoders: dict[str, dict[str, SurveyedSlide]]  # the same slides under every encoder
    listed: dict[str, str]  # the patient of every slide in the table, usable or not
    without_label: list[str]
    without_features: list[str]

    @property
    def simulated(self) -> bool:
        return any(slide.facts.simulated for slides in self.encoders.values() for slide in slides.values())

    def bag_sizes(self, encoder: str) -> list[int]:
        slides = self.encoders[encoder]
        return [sum(slides[slide].facts.patches for slide in sample.slides) for sample in self.samples]

    def width(self, encoder: str) -> int:
        return next(iter(self.encoders[encoder].values())).facts.width


def load_cohort(spec: DataSpec, task_name: str, problems: Problems, on_read: OnRead | None = None) -> Cohort:
    """Adds to `problems` and carries on without the bad rows; raises only when nothing can be checked further."""
    fatal = Problems()
    with fatal.collect():
        task, rows = read_labels(spec, task_name, problems)
    folders = {}
    for encoder, folder in spec.features.items():
        with fatal.collect():
            folders[encoder] = FeatureFolder(spec.root / folder)
    fatal.raise_any()

    located = {encoder: _locate(rows, folder, problems) for encoder, folder in folders.items()}
    by_slide: dict[str, list[int]] = defaultdict(list)
    for number, row in enumerate(rows):
        # The file's spelling of the id, so that the table's does not matter.
        files = next(filter(None, (found.get(number) for found in located.values())), None)
        by_slide[files.slide if files else without_extension(row.slide.text)].append(number)
    _check_repeats([[rows[number] for number in numbers] for numbers in by_slide.values()], problems)

    without_label, without_features = [], []
    wanted: dict[str, dict[str, SlideFiles]] = {}
    for slide, (number, *_) in sorted(by_slide.items()):
        row = rows[number]
        matches = {encoder: files for encoder, found in located.items() if (files := found.get(number))}
        if row.outcome is None:
            without_label.append(str(row.slide))
        elif len(matches) == len(located):
            wanted[slide] = matches
        elif all(number in found for found in located.values()):
            without_features.append(str(row.slide))

    facts = {
        encoder: survey(folder.folder, [files[encoder] for files in wanted.values()], problems, on_read)
        for encoder, folder in folders.items()
    }
    usable = [slide for slide, files in wanted.items() if all(files[encoder] in facts[encoder] for encoder in facts)]
    if not usable:
        raise InputError("No slide has both a label and usable features.")
    unit = "patient" if task.time_to_event else spec.unit or "slide"
    samples = _samples({slide: rows[by_slide[slide][0]] for slide in usable}, unit, problems)
    if not task.time_to_event and not spec.classes:
        _check_strays(task, samples, problems)
    encoders = {
        encoder: {slide: SurveyedSlide(files := wanted[slide][encoder], known[files]) for slide in usable}
        for encoder, known in facts.items()
    }
    listed = {slide: rows[numbers[0]].patient for slide, numbers in by_slide.items()}
    return Cohort(task, unit, samples, encoders, listed, without_label, without_features)


def _locate(rows: Sequence[LabelRow], folder: FeatureFolder, problems: Problems) -> dict[int, SlideFiles | None]:
    """By row number; None for a row without a file, and no entry for one whose files are a problem."""
    located = {}
    for number, row in enumerate(rows):
        with problems.collect():
            located[number] = folder.find(row.slide.text)
    if len(located) == len(rows) and not any(located.values()):
        name, paths = next(iter(folder.files.items()))
        read_slide(SlideFiles(name, paths[0]))  # a folder of patches files is a likelier cause than other ids
        raise InputError(
            f"No id in {rows[0].slide.path} matches a file in {folder.folder}: the table has ids such as "
            f"'{rows[0].slide.text}', the folder files such as '{paths[0].name}'. Is data.slide the right column?"
        )
    return located


def _check_repeats(rows_by_slide: Sequence[Sequence[LabelRow]], problems: Problems) -> None:
    repeats: dict[bool, list[str]] = defaultdict(list)
    for rows in rows_by_slide:
        if len(rows) > 1:
            agree = len({(row.patient, row.outcome) for row in rows}) == 1
            repeats[agree].append(f"'{rows[0].slide.text}' ({some(row.slide.place for row in rows)})")
    for agree, slides in repeats.items():
        problems.add(f"{'Duplicate' if agree else 'Contradictory'} rows for one slide: {some(slides)}.")


def _samples(rows: dict[str, LabelRow], unit: str, problems: Problems) -> list[Sample]:
    groups: dict[str, list[str]] = defaultdict(list)
    for slide, row in rows.items():
        groups[row.patient if unit == "patient" else slide].append(slide)
    samples, torn = [], []
    for name, slides in sorted(groups.items()):
        first = rows[slides[0]]
        assert first.outcome is not None
        samples.append(Sample(name, first.patient, first.site, tuple(slides), first.outcome))
        if any((rows[slide].outcome, rows[slide].site) != (first.outcome, first.site) for slide in slides):
            torn.append(f"'{name}' ({some(rows[slide].slide.place for slide in slides)})")
    if torn:
        problems.add(f"Contradictory rows: a patient is one sample, but the outcome or site differs for {some(torn)}.")
    return samples


def _check_strays(task: Task, samples: Sequence[Sample], problems: Problems) -> None:
    members: dict[int, list[str]] = defaultdict(list)
    for sample in samples:
        members[sample.outcome.label].append(sample.id)
    rare = [
        f"'{name}' ({some(members[label]) or 'no usable slide'})"
        for label, name in enumerate(task.label_names())
        if len(members[label]) < FEWEST_OF_AN_UNDECLARED_CLASS
    ]
    if rare:
        problems.add(f"These labels are so rare that they look stray: {some(rare)}. Mend them, or list data.classes.")
