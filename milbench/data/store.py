"""A run's features in one flat file. Workers map it, so the system holds one copy and pages out what won't fit."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from milbench.console import track
from milbench.data.feature_readers import Slide, read_slide
from milbench.data.survey import SlideFacts, SurveyedSlide, facts_of
from milbench.errors import InputError

ALIGNMENT = 64


class Extent(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    dtype: str


class StoredSlide(NamedTuple):
    features: Tensor
    coords: Tensor | None

    def to(self, device: str) -> StoredSlide:
        return StoredSlide(self.features.to(device), None if self.coords is None else self.coords.to(device))


class FeatureStore:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.extents: dict[str, tuple[Extent, Extent | None]] = {}

    def add(self, facts: SlideFacts, slide: Slide) -> None:
        if facts.content not in self.extents:
            coords = None if slide.coords is None else self._append(slide.coords)
            self.extents[facts.content] = (self._append(slide.features), coords)

    def complete(self, slides: Iterable[SurveyedSlide]) -> None:
        """Reads the slides that the checks knew already and so did not read."""
        for files, facts in track([s for s in slides if s.facts.content not in self.extents], "Reading features"):
            slide = read_slide(files)
            if facts_of(slide) != facts:
                raise InputError(f"{files.features} changed while it was being used. Run the command again.")
            self.add(facts, slide)

    def open(self, slides: dict[str, SurveyedSlide]) -> dict[str, StoredSlide]:
        """The tensors must never be written to: `BagDataset` hands out copies."""
        # Linux refuses a writable private mapping that is larger than the memory.
        mapped = np.asarray(np.memmap(self.path, np.uint8, mode="r"))

        def view(extent: Extent) -> Tensor:
            return torch.from_numpy(np.ndarray(extent.shape, extent.dtype, mapped, extent.offset))

        extents = {name: self.extents[slide.facts.content] for name, slide in slides.items()}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The given NumPy array is not writable")
            return {name: StoredSlide(view(rows), view(xy) if xy else None) for name, (rows, xy) in extents.items()}

    def _append(self, array: NDArray[Any]) -> Extent:
        try:
            with self.path.open("ab") as file:
                file.write(bytes(-file.tell() % ALIGNMENT))
                extent = Extent(file.tell(), array.shape, array.dtype.str)
                file.write(array.data)
        except OSError as error:
            raise InputError(
                f"The features cannot be copied to {self.path.parent}: {error.strerror}. "
                "Set TMPDIR to a local folder with room for them."
            ) from error
        return extent
