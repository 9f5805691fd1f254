"""One slide's features and coordinates, from .h5, .pt or .npy. Nothing is ever unpickled but arrays."""

import json
import pickle
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch
from numpy.typing import NDArray

from milbench.data.feature_folder import SlideFiles
from milbench.errors import InputError, some

FEATURE_KEYS = ("features", "feats", "patch_embeddings")
# TRIDENT saves NumPy arrays with torch. These rebuild a numeric array, and can run no other code.
ARRAY_PARTS: list[Any] = [
    np.ndarray,
    np.dtype,
    np.empty(0).__reduce__()[0],
    (np.empty(0).__reduce__()[0], "numpy.core.multiarray._reconstruct"),
    *(type(np.dtype(code)) for code in ("f2", "f4", "f8", "i4", "i8")),
]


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
        slide = {".h5": _read_h5, ".hdf5": _read_h5, ".npy": _read_npy}.get(path.suffix.lower(), _read_torch)(path)
        slide.features = _as_bag(slide.features, path)
        if files.companion:
            path = files.companion
            _read_companion(slide, path)
        if slide.coords is not None:
            slide.coords = _as_coords(slide.coords, len(slide.features), path)
    except InputError:
        raise
    except Exception as error:  # each library has many ways to fail on a damaged file
        cause = str(error).partition("\n")[0][:120] or type(error).__name__
        raise InputError(f"{path} is truncated or unreadable ({cause}).") from error
    return slide


def _as_bag(array: NDArray[Any], path: Path) -> NDArray[Any]:
    if array.size == 0:
        raise InputError(f"{path} is empty: it holds no patches.")
    if array.ndim == 3 and len(array) == 1:
        array = array[0]
    if array.ndim == 1:
        raise InputError(f"{path} holds one slide-level embedding, not a bag of patch features.")
    if array.ndim != 2:
        raise InputError(f"{path} holds an array of shape {list(array.shape)}, not [patches, width].")
    if array.dtype.kind != "f":
        raise InputError(f"{path} holds {array.dtype} values, perhaps coordinates, not floating-point features.")
    with np.errstate(over="ignore"):
        array = np.ascontiguousarray(array, np.float16 if array.itemsize == 2 else np.float32)
    if not (finite := np.isfinite(array)).all():
        raise InputError(f"{path} has non-finite features (NaN or infinity), first in row {finite.all(1).argmin()}.")
    return array


def _as_coords(array: NDArray[Any], patches: int, path: Path) -> NDArray[Any]:
    array = array[0] if array.ndim == 3 and len(array) == 1 else array
    if array.ndim != 2 or len(array) != patches or array.shape[1] < 2:
        raise InputError(
            f"{path} has coordinates of shape {list(array.shape)} for {patches} patches: it may be truncated."
        )
    return np.ascontiguousarray(array[:, :2], np.float32)


def _feature_key(stored: Any, path: Path) -> str:
    for key in FEATURE_KEYS:
        if key in stored:
            return key
    if "coords" in stored:
        raise InputError(f"{path} is a patches file: it holds coordinates but no features. Extract the features first.")
    raise InputError(f"{path} has no `features` or `feats`; it holds {some(stored) or 'nothing'}.")


def _read_h5(path: Path) -> Slide:
    with h5py.File(path, "r", locking=False) as file:
        if (level := file.attrs.get("feat_type")) in ("slide", "patient"):
            raise InputError(f"{path} holds one {level}-level embedding, not a bag of patch features.")
        slide = Slide(file[_feature_key(file, path)][()], simulated=bool(file.attrs.get("simulated")))
        _take_coordinates(slide, file, path)
    return slide


def _take_coordinates(slide: Slide, file: h5py.File, path: Path) -> None:
    if "coords" not in file:
        return
    slide.coords = file["coords"][()]
    attributes = dict(file["coords"].attrs)
    if path.parent.name == "h5_files" and (patches := path.parent.with_name("patches") / path.name).is_file():
        with h5py.File(patches, "r", locking=False) as patches_file:  # CLAM keeps the geometry only there
            attributes |= dict(patches_file["coords"].attrs)
    if file.attrs.get("unit") == "um":  # STAMP
        slide.geometry = Geometry(_size(file.attrs.get("tile_size_um", file.attrs.get("tile_size"))), "um", "um")
    elif "patch_size_level0" in attributes:  # TRIDENT
        slide.geometry = Geometry(_size(attributes["patch_size_level0"]))
    elif "patch_size" in attributes and "downsample" in attributes:
        slide.geometry = Geometry(float(attributes["patch_size"] * np.ravel(attributes["downsample"])[0]))


def _size(value: Any) -> float | None:
    return float(value) if isinstance(value, int | float | np.number) else None


def _read_npy(path: Path) -> Slide:
    return Slide(np.load(path, allow_pickle=False))


def _read_torch(path: Path) -> Slide:
    try:
        with torch.serialization.safe_globals(ARRAY_PARTS):
            stored = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{path} is damaged, or holds Python objects other than arrays, which are unsafe to load."
        ) from error
    if isinstance(stored, dict):
        coords = stored.get("coords")
        return Slide(_to_numpy(stored[_feature_key(stored, path)]), None if coords is None else _to_numpy(coords))
    return Slide(_to_numpy(stored))


def _to_numpy(stored: Any) -> NDArray[Any]:
    if isinstance(stored, list):
        return np.array([_to_numpy(row) for row in stored])
    if isinstance(stored, torch.Tensor):
        return (stored.float() if stored.dtype == torch.bfloat16 else stored).numpy(force=True)
    return np.asarray(stored)


def _read_companion(slide: Slide, path: Path) -> None:
    if path.suffix == ".h5":
        with h5py.File(path, "r", locking=False) as file:
            twin = file[_feature_key(file, path)]
            if twin.shape[-2:] != slide.features.shape or not np.allclose(
                twin[..., -1, :], slide.features[-1], 1e-2, 1e-3
            ):
                raise InputError(f"{path} and its .pt twin hold different features: one is truncated or out of date.")
            _take_coordinates(slide, file, path)
    elif ".index." in path.name:  # slideflow
        stored = np.load(path, allow_pickle=False)
        slide.coords = stored["arr_0"] if path.suffix == ".npz" else stored
        settings = path.with_name("bags_config.json")
        size = json.loads(settings.read_bytes()).get("tile_um") if settings.is_file() else None
        slide.geometry = Geometry(_size(size), "um", centred=True)
    else:  # torchmil
        slide.coords = np.load(path, allow_pickle=False)
        named = re.fullmatch(r"patches_(\d+)", path.parent.parent.name)
        slide.geometry = Geometry(float(named[1]) if named else None)
