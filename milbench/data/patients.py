"""Which patient and site each row belongs to. A wrong answer here is a leak."""

from collections.abc import Sequence
from itertools import compress

from milbench.data.ids import SAVED_AS_FLOAT, barcode_patient, barcode_site, without_extension
from milbench.data.spec import BARCODE, NONE
from milbench.data.tables import Cell
from milbench.data.values import is_missing
from milbench.errors import InputError, Problems, count, some


def patients_of(slides: Sequence[Cell], setting: str | None, column: Sequence[Cell], problems: Problems) -> list[str]:
    ids = [without_extension(cell.text) for cell in slides]
    barcodes = [barcode_patient(slide) for slide in ids]
    if setting in (None, BARCODE):
        others = [cell for cell, barcode in zip(slides, barcodes, strict=True) if barcode is None]
        if others and setting:
            raise InputError(f"data.patient is {BARCODE}, but these ids are not TCGA barcodes: {some(others)}.")
        if others:
            raise InputError(
                f"data.patient is required, since {others[0]} is not a TCGA barcode. "
                "Name the patient column, or write `patient: none` if no patient has two slides."
            )
        return [barcode for barcode in barcodes if barcode]
    stated = ids if setting == NONE else _group_names(column, setting, problems)
    if conflict := _contradiction(stated, barcodes):
        problems.add(
            f"data.patient ({setting}) contradicts the TCGA barcodes in {slides[0].path.name}: {conflict}. "
            f"Write `patient: {BARCODE}`."
        )
        return [barcode or patient for barcode, patient in zip(barcodes, stated, strict=True)]
    return stated


def sites_of(
    slides: Sequence[Cell], setting: str | None, column: Sequence[Cell], labelled: Sequence[bool], problems: Problems
) -> list[str]:
    """Empty texts if the sites are unknown."""
    sites = [barcode_site(without_extension(cell.text)) or "" for cell in slides]
    # A column that repeats the barcodes' sites may hold NA, which is one of their codes.
    if setting and setting not in (BARCODE, NONE) and (not all(sites) or sites != [cell.text for cell in column]):
        names = iter(_group_names(list(compress(column, labelled)), setting, problems))
        return [next(names) if needed else "" for needed in labelled]
    if setting == BARCODE and not all(sites):
        problems.add(f"data.site is {BARCODE}, but {slides[sites.index('')]} is not a TCGA barcode.")
    return sites if all(sites) and setting != NONE else [""] * len(slides)


def group_key(text: str) -> str:
    """P1 and p1, or 12 and 12.0, are taken as one group: to keep them apart would risk a leak."""
    return _whole(text).casefold()


def _whole(text: str) -> str:
    return whole[1] if (whole := SAVED_AS_FLOAT.fullmatch(text)) else text


def _group_names(cells: Sequence[Cell], column: str, problems: Problems) -> list[str]:
    if blank := [cell.place for cell in cells if is_missing(cell)]:
        problems.add(f"The column '{column}' is blank in {some(blank)}.")
    spelling = {group_key(text): _whole(text) for text in sorted({cell.text for cell in cells}, reverse=True)}
    return [cell.place if is_missing(cell) else spelling[group_key(cell.text)] for cell in cells]


def _contradiction(stated: Sequence[str], barcodes: Sequence[str | None]) -> str:
    names: dict[str, set[str]] = {}
    people: dict[str, set[str]] = {}
    for patient, barcode in zip(stated, barcodes, strict=True):
        if barcode:
            names.setdefault(barcode, set()).add(patient)
            people.setdefault(patient, set()).add(barcode)
    if split := [barcode for barcode, found in names.items() if len(found) > 1]:
        return f"it takes the slides of {count(len(split), 'patient')} for different people's ({some(split, 3)})"
    if joined := [patient for patient, found in people.items() if len(found) > 1]:
        return f"it takes {some(sorted(people[joined[0]]), 3)} for one patient, '{joined[0]}'"
    return ""
