"""The square that each patch covers on its slide, whichever tool cut it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from milbench.data.feature_readers import Slide
from milbench.errors import InputError

SAMPLED_PATCHES = 5_000


@dataclass(frozen=True)
class Footprints:
    corners: NDArray[np.float64]  # [N, 2], the top-left (x, y)
    side: float
    unit: str = "px"  # level-0 pixels, or µm
    mpp: float | None = None  # micrometres per level-0 pixel
    guessed: bool = False  # the side is only the patches' spacing


def footprints_of(name: str, slide: Slide, patch_size: float | None, mpp: float | None) -> Footprints:
    """In pixels, unless the coordinates are in micrometres and `mpp` is unknown. `patch_size` is in their unit."""
    for option, value in {"--patch-size": patch_size, "--mpp": mpp}.items():
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"{option} must be above 0, not {value:g}.")
    if slide.coords is None:
        raise InputError(f"'{name}' has no coordinates, so its patches cannot be placed. Use .h5 files with `coords`.")
    coords, geometry = slide.coords.astype(np.float64), slide.geometry
    if len(coords) > 1 and (coords == coords[0]).all():
        raise InputError(f"The coordinates of '{name}' place nothing: they are all the same.")
    side = patch_size
    if side is None and geometry.patch_size and 0 < geometry.patch_size < math.inf:
        if geometry.patch_unit == geometry.coords_unit:
            side = geometry.patch_size
        elif mpp:  # slideflow: micrometres, on coordinates in pixels
            side = geometry.patch_size / mpp
    guessed = side is None
    if side is None:
        if len(coords) == 1:
            raise InputError(f"'{name}' has one patch, and its file does not give the size. Give --patch-size.")
        side = _spacing(coords)
    corners = coords - side / 2 * geometry.centred
    if geometry.coords_unit == "px":
        return Footprints(corners, side, "px", mpp, guessed)
    return Footprints(corners / (mpp or 1), side / (mpp or 1), "px" if mpp else "µm", mpp, guessed)


def _spacing(coords: NDArray[Any]) -> float:
    """The commonest step to the nearest patch. Not the smallest: each piece of tissue may have a grid of its own."""
    from scipy.spatial import KDTree

    places = np.unique(coords, axis=0)
    steps = KDTree(places).query(places[:: -(-len(places) // SAMPLED_PATCHES)], k=[2], p=math.inf)[0]
    values, counts = np.unique(steps, return_counts=True)
    return float(values[counts.argmax()])
