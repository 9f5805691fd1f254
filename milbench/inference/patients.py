"""Whose slide a file is, and which models have met it."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from milbench.data.ids import IdIndex, barcode_patient, without_extension
from milbench.data.patients import group_key, patients_of
from milbench.data.spec import NONE
from milbench.data.tables import read_table
from milbench.errors import InputError, Problems, some
from milbench.experiment.records import Record
from milbench.inference.run_folder import KnownSlide, RunFolder


class Patients:
    """A table has the first word, then the run, then a TCGA barcode."""

    def __init__(self, run: RunFolder, table: str | Path | None = None, own_ids: bool = False) -> None:
        """`table`: a file, or `none` if no patient has two slides. `own_ids`: the run's ids mean other people."""
        self.run, self.own_ids = run, own_ids
        self.one_slide_each = table == NONE
        self.file = Path(table).expanduser() if table and not self.one_slide_each else None
        self.state(_read(self.file, run) if self.file else {})
        self._left_out = IdIndex({} if own_ids else run.manifest["left_out"])
        self._by_barcode = {
            code: known.patient for name, known in run.slides.items() if (code := barcode_patient(name))
        }

    def state(self, patients: Mapping[str, str]) -> None:
        self.stated, self._index = patients, IdIndex(patients)

    def known(self, slide: str) -> KnownSlide | None:
        name = None if self.own_ids else self.run.slide_index.find(slide)
        return self.run.slides[name] if name else None

    def names(self, slide: str) -> list[str]:
        """Every name of the slide's patient, the best first. Empty if nothing tells."""
        stated, known, barcode = self._index.find(slide), self.known(slide), barcode_patient(slide)
        names = [
            self.stated[stated] if stated else slide * self.one_slide_each,
            known.patient if known else self.run.manifest["left_out"].get(self._left_out.find(slide) or ""),
            self._by_barcode.get(barcode, barcode) if barcode else None,
        ]
        return [name for name in names if name]

    def is_stated(self, slide: str) -> bool:
        return self._index.find(slide) is not None

    def of(self, slide: str) -> str:
        return next(iter(self.names(slide)), "")

    def in_run(self, slides: Iterable[str]) -> set[str]:
        """The names under which the run may know these slides' patients. A barcode is never someone else's."""
        names = (name for slide in slides for name in self.names(slide))
        return {group_key(name) for name in names if not self.own_ids or barcode_patient(name)}


class Exposure:
    """What one model was trained or validated on."""

    def __init__(self, run: RunFolder, fold: int, record: Record) -> None:
        self.bags = set(record["seen"]["bags"])
        patients = record["seen"]["patients"]
        if run.few_shot and run.benchmark["fewshot"].get("own_ids"):  # the source's ids mean other people
            shots = {run.manifest["samples"][index][1] for index in run.manifest["folds"][str(fold)]["train"]}
            patients = [patient for patient in patients if patient in shots or barcode_patient(patient)]
        self.patients = set(map(group_key, patients))

    def to(self, patients: set[str], digests: Sequence[str]) -> str:
        """`features` if it met one of these very slides, under any name; else `patient`; else empty."""
        return "features" if self.bags.intersection(digests) else "patient" if self.patients & patients else ""


def _read(path: Path, run: RunFolder) -> dict[str, str]:
    data = run.scored["data"]
    choices = {"slide_id": data.get("slide"), "patient": data.get("patient")}
    table = read_table(path, filter(None, [*choices, *choices.values()]))
    titles = [own if own and table.has(own) else usual for usual, own in choices.items()]
    slides, column = (table.column(title) for title in titles)
    problems, stated = Problems(), dict[str, set[str]]()
    for slide, patient in zip(slides, patients_of(slides, titles[1], column, problems), strict=True):
        stated.setdefault(without_extension(slide.text), set()).add(patient)
    problems.raise_any()
    if torn := [slide for slide, patients in stated.items() if len(patients) > 1]:
        raise InputError(f"{path} gives more than one patient for {some(torn)}.")
    return {slide: patients.pop() for slide, patients in stated.items()}
