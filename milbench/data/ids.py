"""Ids are text: 007 is not 7, and dots belong to the id."""

import re
from collections.abc import Iterable

from milbench.errors import InputError, some

EXTENSION = re.compile(
    r"(\.(h5|hdf5|pt|pth|npy|svs|ome\.tiff?|tiff?|ndpi|mrxs|scn|vms|vmu|bif|czi|svslide|isyntax|qptiff|vsi|dcm))+$",
    re.IGNORECASE,
)
TCGA_PATIENT = re.compile(r"TCGA-[A-Z0-9]{2}-[A-Z0-9]{4}(?![A-Z0-9])", re.IGNORECASE)
SAVED_AS_FLOAT = re.compile(r"(0|[1-9]\d*)[.,]0+")


def without_extension(text: str) -> str:
    return EXTENSION.sub("", text.replace("\\", "/"))


def last_part(text: str) -> str:
    return text.rpartition("/")[2]


def barcode_patient(slide: str) -> str | None:
    match = TCGA_PATIENT.match(last_part(slide))
    return match[0].upper() if match else None


def barcode_site(slide: str) -> str | None:
    patient = barcode_patient(slide)
    return patient[5:7] if patient else None


class IdIndex:
    """Finds the known id that a text means, when only an extension, a folder, case or a `.0` differs."""

    def __init__(self, known: Iterable[str]) -> None:
        self.known = set(known)
        self._by_name: dict[str, list[str]] = {}
        self._by_value: dict[str, list[str]] = {}
        for name in sorted(self.known):
            self._by_name.setdefault(last_part(name).casefold(), []).append(name)
            if name.isdecimal():
                self._by_value.setdefault(name.lstrip("0"), []).append(name)

    def find(self, text: str) -> str | None:
        if text in self.known or (text := without_extension(text)) in self.known:
            return text
        candidates = self._by_name.get(last_part(text).casefold(), [])
        if "/" in text:  # 12/345 is not 13/345
            wanted = f"/{text.casefold()}"
            candidates = [name for name in candidates if wanted.endswith(f"/{name.casefold()}")]
        if not candidates and (whole := SAVED_AS_FLOAT.fullmatch(text)) and whole[1] in self.known:
            # Becoming a number may also have cost it leading zeros.
            candidates = self._by_value[whole[1].lstrip("0")]
        if len(candidates) > 1:
            raise InputError(f"The id '{text}' could mean any of {some(candidates)}.")
        return candidates[0] if candidates else None
