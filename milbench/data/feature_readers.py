"""One slide's features and coordinates, from .h5, .pt or .npy. Nothing is ever unpickled but arrays."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from milbench.data.arrays import h5_array, h5_dataset, numpy_array, open_h5, torch_array, torch_contents
from milbench.data.feature_folder import SlideFiles
from milbench.data.file_faults import FileFault
from milbench.errors import first_line, some

OLD_STAMP_STEP, OLD_STAMP_TILE = 224, 256.0  # STAMP's early files, without attributes, count 224 to a tile of 256 um
FEATURE_KEYS = ("features", "feats", "patch_embeddings")
SLIDE_LEVEL = "holds one slide-level embedding, not a bag of patch features"


@dataclass
class Geometry:
    patch_size: float | None = None  # a patch's side on the slide
    patch_unit: str = "px"  # level-0 pixels, or um
    coords_unit: str = "px"
    centred: bool = False  # coordinates give a patch's centre, not its top-left corner


@dataclass
class Slide:
    features: NDArray[Any]  # [N, width], float16 or float32
    coords: NDArray[Any] | None = None  # [N, 2], float32
    geometry: Geometry = field(default_factory=Geometry)
    simulated: bool = False


def read_slide(files: SlideFiles) -> Slide:
    path = files.features
    try:
        if not path.is_file():
            raise FileFault(path, "is not a file")
        slide = {".h5": _read_h5, ".hdf5": _read_h5, ".npy": _read_npy}.get(path.suffix.lower(), _read_torch)(path)
        slide.features = _as_bag(slide.features, path)
        if files.companion:
            path = files.companion
            _read_companion(slide, path)
        if slide.coords is not None:
            slide.coords = _as_coords(slide.coords, len(slide.features), path)
    except FileFault:
        raise
    except Exception as error:  # each library has many ways to fail on a damaged file
        cause = first_line(error)[:120] or type(error).__name__
        raise FileFault(path, "is truncated or unreadable", f" ({cause})") from error
    return slide


def _as_bag(array: NDArray[Any], path: Path) -> NDArray[Any]:
    if array.size == 0:
        raise FileFault(
            path, "is empty: it holds no patches", advice="Delete it, and count its row in data.allow_missing."
        )
    if array.ndim == 3 and len(array) == 1:
        array = array[0]
    if array.ndim == 1:
        raise FileFault(path, SLIDE_LEVEL)
    if array.ndim != 2:
        raise FileFault(path, "is not of shape [patches, width]", f", but {list(array.shape)}")
    if array.dtype.kind != "f":
        raise FileFault(path, f"holds {array.dtype} values, perhaps coordinates, not floating-point features")
    with np.errstate(over="ignore"):
        array = np.ascontiguousarray(array, np.float16 if array.itemsize == 2 else np.float32)
    if not (finite := np.isfinite(array)).all():
        raise FileFault(path, "has non-finite features (NaN or infinity)", f", first in row {finite.all(1).argmin()}")
    return array


def _as_coords(array: NDArray[Any], patches: int, path: Path) -> NDArray[Any]:
    array = array[0] if array.ndim == 3 and len(array) == 1 else array
    if array.ndim != 2 or len(array) != patches or array.shape[1] < 2:
        detail = f": they have shape {list(array.shape)} for {patches} patches, so it may be truncated"
        raise FileFault(path, "has coordinates that do not fit its features", detail)
    if not np.isfinite(coords := np.ascontiguousarray(array[:, :2], np.float32)).all():
        raise FileFault(path, "has non-finite coordinates")
    return coords


def _feature_key(stored: Any, path: Path) -> str:
    for key in FEATURE_KEYS:
        if key in stored:
            return key
    if "coords" in stored:
        cause = "is a patches file: it holds coordinates but no features"
        raise FileFault(path, cause, advice="Extract the features first.")
    raise FileFault(path, "has no `features` or `feats`", f"; it holds {some(stored) or 'nothing'}")


def _read_h5(path: Path) -> Slide:
    with open_h5(path) as file:
        if file.attrs.get("feat_type") in ("slide", "patient"):
            raise FileFault(path, SLIDE_LEVEL)
        slide = Slide(h5_array(file, _feature_key(file, path), path), simulated=bool(file.attrs.get("simulated")))
        _take_coordinates(slide, file, path)
    return slide


def _take_coordinates(slide: Slide, file: h5py.File, path: Path) -> None:
    if "coords" not in file:
        return
    slide.coords = h5_array(file, "coords", path)
    attributes = dict(file["coords"].attrs)
    if path.parent.name == "h5_files" and (patches := path.parent.with_name("patches") / path.name).is_file():
        with open_h5(patches) as patches_file:  # CLAM keeps the geometry only there
            attributes |= dict(patches_file["coords"].attrs)
    if file.attrs.get("unit") == "um":  # STAMP
        slide.geometry = Geometry(_size(file.attrs.get("tile_size_um", file.attrs.get("tile_size"))), "um", "um")
    elif "feats" in file and not attributes and not file.attrs and not (slide.coords % OLD_STAMP_STEP).any():
        slide.coords = slide.coords * (OLD_STAMP_TILE / OLD_STAMP_STEP)
        slide.geometry = Geometry(OLD_STAMP_TILE, "um", "um")
    elif "patch_size_level0" in attributes:  # TRIDENT
        slide.geometry = Geometry(_size(attributes["patch_size_level0"]))
    elif "patch_size" in attributes and "downsample" in attributes:
        slide.geometry = Geometry(float(attributes["patch_size"] * np.ravel(attributes["downsample"])[0]))


def _size(value: Any) -> float | None:
    return float(value) if isinstance(value, int | float | np.number) else None


def _read_npy(path: Path) -> Slide:
    return Slide(numpy_array(path))


def _read_torch(path: Path) -> Slide:
    stored = torch_contents(path)
    if not isinstance(stored, dict):
        return Slide(torch_array(stored, path))
    features, coords = stored[_feature_key(stored, path)], stored.get("coords")
    coords = np.asarray(coords) if isinstance(coords, list | tuple) else coords
    return Slide(torch_array(features, path), None if coords is None else torch_array(coords, path))


def _read_companion(slide: Slide, path: Path) -> None:
    if path.suffix == ".h5":
        with open_h5(path) as file:
            twin = h5_dataset(file, _feature_key(file, path), path)
            if twin.shape[-2:] != slide.features.shape or not np.allclose(
                twin[..., -1, :], slide.features[-1], 1e-2, 1e-3
            ):
                raise FileFault(path, "and its .pt twin hold different features: one is truncated or out of date")
            _take_coordinates(slide, file, path)
    elif ".index." in path.name:  # slideflow
        slide.coords = numpy_array(path)
        settings = path.with_name("bags_config.json")
        size = json.loads(settings.read_bytes()).get("tile_um") if settings.is_file() else None
        slide.geometry = Geometry(_size(size), "um", centred=True)
    else:  # torchmil
        slide.coords = numpy_array(path)
        named = re.fullmatch(r"patches_(\d+)", path.parent.parent.name)
        slide.geometry = Geometry(float(named[1]) if named else None)
