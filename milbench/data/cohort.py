"""Joins the label table with the feature folders, into the samples that are trained on and scored."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from milbench.core import Outcome, Task
from milbench.data.feature_folder import FeatureFolder, SlideFiles
from milbench.data.feature_readers import read_slide
from milbench.data.file_faults import FileFault, report_faults
from milbench.data.ids import without_extension
from milbench.data.labels import LabelRow, read_labels
from milbench.data.sources import require_data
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
    # Labels that are stray or lost samples to a reported fault, so that a shortage of them is no news.
    doubtful: frozenset[int] = frozenset()
    patients_known: bool = True

    @property
    def simulated(self) -> bool:
        return any(slide.facts.simulated for slides in self.encoders.values() for slide in slides.values())

    @cached_property
    def copies(self) -> dict[int, list[int]]:
        """For each sample that has a slide's features in common with others, the positions of them all."""
        owners: dict[str, list[int]] = defaultdict(list)
        for slides in self.encoders.values():
            for index, sample in enumerate(self.samples):
                for slide in sample.slides:
                    owners[slides[slide].facts.features_digest].append(index)
        copies: dict[int, list[int]] = {}
        for group in owners.values():
            for index in group if len(group) > 1 else ():
                copies[index] = copies[index] + group if index in copies else group
        return copies

    def bag_sizes(self, encoder: str) -> list[int]:
        slides = self.encoders[encoder]
        return [sum(slides[slide].facts.patches for slide in sample.slides) for sample in self.samples]

    def width(self, encoder: str) -> int:
        return next(iter(self.encoders[encoder].values())).facts.width


def load_cohort(spec: DataSpec, task_name: str, problems: Problems, on_read: OnRead | None = None) -> Cohort:
    """Adds to `problems` and carries on without the bad rows; raises only when nothing can be checked further."""
    require_data(spec, *spec.labels, *spec.features.values())
    fatal = Problems()
    with fatal.collect():
        task, rows = read_labels(spec, task_name, problems)
    folders = {}
    for encoder, folder in spec.features.items():
        with fatal.collect():
            folders[encoder] = FeatureFolder(spec.path(folder))
    fatal.raise_any()

    located = {encoder: _locate(rows, folder, problems) for encoder, folder in folders.items()}
    by_slide: dict[str, list[int]] = defaultdict(list)
    for number, row in enumerate(rows):
        # The file's spelling of the id, so that the table's does not matter.
        files = next(filter(None, (found.get(number) for found in located.values())), None)
        by_slide[files.slide if files else without_extension(row.slide.text)].append(number)
    _check_repeats([[rows[number] for number in numbers] for numbers in by_slide.values()], problems)

    without_label, without_features = [], []
    doubtful: set[int] = set()
    labelled: dict[int, list[str]] = defaultdict(list)
    wanted: dict[str, dict[str, SlideFiles]] = {}
    for slide, (number, *_) in sorted(by_slide.items()):
        row = rows[number]
        matches = {encoder: files for encoder, found in located.items() if (files := found.get(number))}
        if row.outcome is None:
            if row.blank:
                without_label.append(str(row.slide))
            else:
                doubtful.update(range(len(task.label_names())))
            continue
        labelled[row.outcome.label].append(str(row.slide))
        if len(matches) == len(located):
            wanted[slide] = matches
        elif all(number in found for found in located.values()):
            without_features.append(str(row.slide))
        else:
            doubtful.add(row.outcome.label)
    if not task.time_to_event and not spec.classes:
        doubtful |= _check_strays(task, labelled, problems)

    facts = {
        encoder: survey(folder.folder, [files[encoder] for files in wanted.values()], problems, on_read)
        for encoder, folder in folders.items()
    }
    usable = [slide for slide, files in wanted.items() if all(files[encoder] in facts[encoder] for encoder in facts)]
    if not usable:
        raise InputError(*problems.found or ["No slide has both a label and features."])
    doubtful |= {outcome.label for slide in wanted.keys() - usable if (outcome := rows[by_slide[slide][0]].outcome)}
    unit = "patient" if task.time_to_event else spec.unit or "slide"
    samples = _samples({slide: rows[by_slide[slide][0]] for slide in usable}, unit, problems)
    encoders = {
        encoder: {slide: SurveyedSlide(files := wanted[slide][encoder], known[files]) for slide in usable}
        for encoder, known in facts.items()
    }
    listed = {slide: rows[numbers[0]].patient or slide for slide, numbers in by_slide.items()}
    return Cohort(
        task,
        unit,
        samples,
        encoders,
        listed,
        without_label,
        without_features,
        frozenset(doubtful),
        bool(rows[0].patient),
    )


def _locate(rows: Sequence[LabelRow], folder: FeatureFolder, problems: Problems) -> dict[int, SlideFiles | None]:
    """By row number; None for a row without a file, and no entry for one whose files are a problem."""
    located, faults = {}, []
    for number, row in enumerate(rows):
        try:
            located[number] = folder.find(row.slide.text)
        except FileFault as fault:
            faults.append(fault)
        except InputError as error:
            problems.add(f"{row.slide.place}: {error}")
    report_faults(faults, problems)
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
        groups[row.patient if unit == "patient" and row.patient else slide].append(slide)
    samples, torn = [], []
    for name, slides in sorted(groups.items()):
        first = rows[slides[0]]
        assert first.outcome is not None
        samples.append(Sample(name, first.patient or name, first.site, tuple(slides), first.outcome))
        if any((rows[slide].outcome, rows[slide].site) != (first.outcome, first.site) for slide in slides):
            torn.append(f"'{name}' ({some(rows[slide].slide.place for slide in slides)})")
    if torn:
        problems.add(f"Contradictory rows: a patient is one sample, but the outcome or site differs for {some(torn)}.")
    return samples


def _check_strays(task: Task, labelled: dict[int, list[str]], problems: Problems) -> set[int]:
    rare = {label: slides for label, slides in labelled.items() if len(slides) < FEWEST_OF_AN_UNDECLARED_CLASS}
    if rare:
        listed = some(f"'{task.label_names()[label]}' for {some(slides)}" for label, slides in rare.items())
        problems.add(f"These labels are so rare that they look stray: {listed}. Mend them, or list data.classes.")
    return set(rare)
