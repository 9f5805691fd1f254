"""Finds one slide, the bag that it belongs to, and the model that held it out."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from milbench.data.feature_folder import FeatureFolder
from milbench.data.feature_readers import Slide, read_slide
from milbench.data.ids import without_extension
from milbench.data.labels import read_labels
from milbench.data.survey import facts_of
from milbench.errors import InputError, Problems, suggest
from milbench.experiment.cells import Cell
from milbench.inference.bags import list_slides
from milbench.inference.patients import Exposure, Patients
from milbench.inference.run_folder import KnownSlide, RunFolder


@dataclass
class Subject:
    id: str
    bag: dict[str, Slide]  # with the patient's other slides, if the run scores patients
    digests: dict[str, str]
    patient_names: set[str]
    known: KnownSlide | None  # None unless it is of the run's own cohort

    @property
    def slide(self) -> Slide:
        return self.bag[self.id]

    @property
    def rows(self) -> slice:
        """Its patches among the bag's."""
        start = sum(len(self.bag[name].features) for name in list(self.bag)[: list(self.bag).index(self.id)])
        return slice(start, start + len(self.slide.features))


def find_subject(patients: Patients, text: str, encoder: str, features: Path | None, cohort: str | None) -> Subject:
    run = patients.run
    if cohort and cohort not in run.externals:
        raise InputError(f"The run has no external cohort '{cohort}'. {suggest(cohort, run.externals)}")
    if not cohort and not features and not patients.known(text):
        cohort = next((name for name in run.externals if _folder(run, encoder, name).find(text)), None)
    folder = FeatureFolder(features) if features else _folder(run, encoder, cohort or "")
    if (files := folder.find(text)) is None:
        raise InputError(f"{folder.folder} has no slide '{text}'. {suggest(text, folder.files)}")
    if cohort:
        patients.own_ids |= run.externals[cohort].get("own_ids", False)
        if not patients.file:
            rows = read_labels(run.data_spec(cohort), run.manifest["task"], Problems())[1]
            patients.state({without_extension(row.slide.text): row.patient for row in rows if row.outcome})
    known = None if cohort else patients.known(files.slide)
    names: Sequence[str] = [files.slide]
    if known:
        names = known.bag
    elif run.manifest["unit"] == "patient" and (patient := patients.of(files.slide)):
        names = [slide for slide in list_slides(folder, patients) if patients.of(slide) == patient]
    bag = {}
    for name in names:
        if (found := folder.find(name)) is None:
            raise InputError(f"The run scored '{text}' in one bag with '{name}', which {folder.folder} lacks.")
        bag[found.slide] = read_slide(found)
    digests = {name: facts_of(slide).features_digest for name, slide in bag.items()}
    return Subject(files.slide, bag, digests, patients.in_run(bag), known)


def _folder(run: RunFolder, encoder: str, cohort: str) -> FeatureFolder:
    if not (path := run.feature_path(encoder, cohort)).is_dir():
        raise InputError(f"The run's feature folder {path} is gone. Say where it is with --data or --features.")
    return FeatureFolder(path)


def part_of(run: RunFolder, subject: Subject, cell: Cell) -> str:
    """train, val or test; empty if the cell's fold has no place for the slide."""
    parts = run.manifest["folds"][str(cell.planned["fold"])]
    position = subject.known.position if subject.known else None
    return next((part for part in ("test", "val", "train") if position in parts[part]), "")


def exposure_of(run: RunFolder, subject: Subject, cell: Cell) -> str:
    if cell.record is None:
        return ""
    return Exposure(run, cell.planned["fold"], cell.record).to(subject.patient_names, list(subject.digests.values()))


def refuse_changed(run: RunFolder, subject: Subject, row: Sequence[Cell]) -> None:
    """Only a model that trained on the slide remembers its content. Few-shot folds pool the draws, so cannot tell."""
    for cell in [] if run.few_shot else row:
        if cell.record and part_of(run, subject, cell) in ("train", "val"):
            for name, digest in subject.digests.items():
                if digest not in cell.record["seen"]["bags"]:
                    raise InputError(
                        f"The features of '{name}' are not those that the run used. Run the benchmark again, "
                        "or add --own-ids if this is another slide under the same id."
                    )


def choose_cell(run: RunFolder, subject: Subject, cells: Sequence[Cell], fold_was_chosen: bool) -> Cell:
    """The first model that was tested on the slide, or else the first that never met it."""
    fitting = [cell for cell in cells if part_of(run, subject, cell) == "test"]
    fitting = fitting or [cell for cell in cells if not exposure_of(run, subject, cell)]
    if not fitting and not fold_was_chosen:
        raise InputError(
            f"No model held '{subject.id}' out: each met it, or its patient, in training or validation. "
            "To draw it all the same, choose a model with --fold."
        )
    return min(fitting or cells, key=lambda cell: cell.record is None)
