"""A feature folder as the bags that a run's models expect."""

from collections import defaultdict
from typing import NamedTuple

from milbench.console import warn
from milbench.data.feature_folder import FeatureFolder, SlideFiles
from milbench.data.file_faults import FileFault
from milbench.data.ids import last_part
from milbench.data.patients import group_key
from milbench.errors import InputError, Problems, count, some
from milbench.inference.patients import Patients


class NewBag(NamedTuple):
    id: str
    patient: str  # empty if unknown
    slides: dict[str, SlideFiles | FileFault]  # in training order


def list_slides(folder: FeatureFolder, patients: Patients) -> dict[str, SlideFiles | FileFault]:
    """By id, sorted as in training. A slide whose files are a problem stays in, since its patient's bag lacks it."""
    by_subfolder = any("/" in text for text in (*patients.stated, *patients.run.slides))
    slides: dict[str, SlideFiles | FileFault] = {}
    for name, paths in folder.files.items():
        # Where ids name subfolders, each file is a slide of its own.
        for text in [path.relative_to(folder.folder).as_posix() for path in paths] if by_subfolder else [name]:
            try:
                if files := folder.find(text):
                    slides[files.slide] = files
            except FileFault as error:
                slides[text] = error
    return dict(sorted(slides.items()))


def make_bags(folder: FeatureFolder, patients: Patients, problems: Problems) -> list[NewBag]:
    slides = list_slides(folder, patients)
    owners = {slide: patients.of(slide) for slide in slides}
    if patients.stated and not any(map(patients.is_stated, slides)):
        raise InputError(f"No id in {patients.file} matches a file in {folder.folder}.")
    if patients.run.manifest["unit"] == "slide":
        return [NewBag(slide, owners[slide], {slide: files}) for slide, files in slides.items()]
    if unknown := [slide for slide, owner in owners.items() if not owner]:
        problems.add(
            f"These models score a patient's slides as one bag, but nothing names the patient of {some(unknown)}. "
            "Give --patients a table with the columns slide_id and patient, or `none` if no patient has two slides."
        )
    bags: dict[str, NewBag] = {}
    for slide, files in slides.items():
        name = owners[slide] or slide
        bags.setdefault(name, NewBag(name, owners[slide], {})).slides[slide] = files
    _check_unsplit(owners, patients, problems)
    _warn_of_absent_slides(owners, patients)
    return [bags[name] for name in sorted(bags)]


def _check_unsplit(owners: dict[str, str], patients: Patients, problems: Problems) -> None:
    bags_by_name = defaultdict(set)
    for slide, owner in owners.items():
        for name in patients.names(slide):
            bags_by_name[group_key(name)].add(owner)
    if split := sorted({" and ".join(sorted(bags)) for bags in bags_by_name.values() if len(bags) > 1}):
        problems.add(
            f"--patients keeps apart what the run or the barcodes take for one patient: {some(split, 3)}. "
            "Mend it, or add --own-ids if other people share the run's ids."
        )


def _warn_of_absent_slides(owners: dict[str, str], patients: Patients) -> None:
    expected = {slide: known.patient for slide, known in patients.run.slides.items() if not patients.own_ids}
    present = set(owners.values())
    spelt = {last_part(slide).casefold() for slide in owners}
    absent = [
        slide
        for slide, patient in {**expected, **patients.stated}.items()
        if patient in present and last_part(slide).casefold() not in spelt
    ]
    if absent:
        warn(f"Their patients are scored without {count(len(absent), 'slide')} that the folder lacks: {some(absent)}.")
