"""The slide itself, through OpenSlide."""

import math
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from milbench.errors import InputError
from milbench.maps.footprints import Footprints

LARGEST_READ = 2048  # pixels along a side, so that a slide without a pyramid still fits in memory


class SlideImage:
    def __init__(self, path: Path) -> None:
        try:
            import openslide
        except ImportError:
            raise InputError("Reading a slide file needs OpenSlide: install the extra, milbench[slides].") from None
        if not path.is_file():
            raise InputError(f"The slide file {path} does not exist.")
        self.path, self._failure = path, openslide.OpenSlideError
        try:
            self._slide = openslide.OpenSlide(path)
        except self._failure as error:
            raise InputError(f"OpenSlide cannot open {path}: {error}.") from error
        stated = self._slide.properties
        self.mpp = float(stated.get("openslide.mpp-x", 0)) or None
        # Of the scanned area, from which QuPath counts its pixels.
        self.origin = (int(stated.get("openslide.bounds-x", 0)), int(stated.get("openslide.bounds-y", 0)))

    def close(self) -> None:
        self._slide.close()

    def check_holds(self, footprints: Footprints) -> None:
        (width, height), (x, y) = self._slide.dimensions, footprints.corners.max(0)
        if x >= width or y >= height:
            raise InputError(
                f"{self.path.name} is {width:,} × {height:,} pixels, but patches start as far out as x = {x:,.0f} and "
                f"y = {y:,.0f}. It is another slide, or the coordinates are not those of its level 0."
            )

    def region(self, left: float, top: float, width: float, height: float, longest: int) -> NDArray[Any]:
        """A rectangle of level 0 as RGB, `longest` pixels along its longer side."""
        shrink = max(width, height) / longest
        level = self._slide.get_best_level_for_downsample(shrink)
        ratio = shrink / self._slide.level_downsamples[level]
        picture = Image.new("RGB", (math.ceil(width / shrink - 1e-6), math.ceil(height / shrink - 1e-6)), "white")
        step = max(1, int(LARGEST_READ / ratio))
        for y, x in product(range(0, picture.height, step), range(0, picture.width, step)):
            size = (min(step, picture.width - x), min(step, picture.height - y))
            corner = (round(left + x * shrink), round(top + y * shrink))
            try:
                piece = self._slide.read_region(
                    corner, level, (max(1, round(size[0] * ratio)), max(1, round(size[1] * ratio)))
                )
            except self._failure as error:
                raise InputError(f"{self.path} is damaged: {error}.") from error
            piece = piece.resize(size, Image.Resampling.BILINEAR)
            picture.paste(piece, (x, y), piece)
        return np.asarray(picture)
