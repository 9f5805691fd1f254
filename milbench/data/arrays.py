"""Arrays out of HDF5, NumPy and torch files, refused before loading if too large, unwritten or kept elsewhere."""

import math
import pickle
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch
from numpy.typing import NDArray

from milbench.data import limits
from milbench.data.file_faults import FileFault

CHUNKS_PER_READ = 64
# TRIDENT saves NumPy arrays with torch. These rebuild a numeric array, and can run no other code.
ARRAY_PARTS: list[Any] = [
    np.ndarray,
    np.dtype,
    np.empty(0).__reduce__()[0],
    (np.empty(0).__reduce__()[0], "numpy.core.multiarray._reconstruct"),
    *(type(np.dtype(code)) for code in ("f2", "f4", "f8", "i4", "i8")),
]


def _limit(shape: Iterable[int], path: Path) -> None:
    if (values := math.prod(shape)) > limits.ARRAY_VALUES:
        raise FileFault(path, "is too large", f": it declares {values:,} values; the limit is {limits.ARRAY_VALUES:,}")


def open_h5(path: Path) -> h5py.File:
    # Each chunk is read once, so a chunk cache would only add a copy.
    return h5py.File(path, "r", locking=False, rdcc_nbytes=0)


def h5_dataset(file: h5py.File, key: str, path: Path) -> h5py.Dataset:
    """Values in another file could change without our noticing, so they are refused."""
    dataset = None if isinstance(file.get(key, getlink=True), h5py.ExternalLink) else file[key]
    if dataset is None or dataset.id.fileno != file.id.fileno or dataset.external or dataset.is_virtual:
        advice = "Copy the values into it, or use a symbolic link to the file that holds them."
        raise FileFault(path, "keeps its values in another file", f" (`{key}`)", advice)
    _limit(dataset.shape, path)
    return dataset


def h5_array(file: h5py.File, key: str, path: Path) -> NDArray[Any]:
    dataset = h5_dataset(file, key, path)
    shape, chunks = dataset.shape, dataset.chunks
    if chunks:
        needed = math.prod(-(-size // chunk) for size, chunk in zip(shape, chunks, strict=True))
        written = dataset.id.get_num_chunks() >= needed
    else:
        written = dataset.id.get_storage_size() >= dataset.nbytes
    if not written:  # HDF5 would give zeros
        raise FileFault(path, "is truncated", f": part of `{key}` was never written")
    if not chunks or len(shape) < 2:
        return np.asarray(dataset[()])
    # HDF5 slows down when one read spans thousands of chunks, as in files with a chunk per row.
    array = np.empty(shape, dataset.dtype)
    step = CHUNKS_PER_READ * chunks[-2]
    for start in range(0, shape[-2] if array.size else 0, step):
        rows = np.s_[..., start : start + step, :]
        dataset.read_direct(array, rows, rows)
    return array


def numpy_array(path: Path) -> NDArray[Any]:
    """A .npy file, or the first array of a .npz."""
    if path.suffix == ".npz":
        _limit([limits.unzipped_size(path) // 4], path)
        with np.load(path, allow_pickle=False) as archive:
            return archive["arr_0"]
    mapped = np.lib.format.open_memmap(path, "r")  # fails at once on objects, or on a file shorter than it declares
    _limit(mapped.shape, path)
    return np.array(mapped)


def torch_contents(path: Path) -> Any:
    with path.open("rb") as file:
        if not zipfile.is_zipfile(file):
            advice = "If it is whole and you trust it, load it and save it again with a recent torch."
            detail = ", or has the format of torch before 1.6, which cannot be read safely"
            raise FileFault(path, "is truncated or unreadable", detail, advice)
    _limit([limits.unzipped_size(path) // 4], path)
    try:
        with torch.serialization.safe_globals(ARRAY_PARTS):
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise FileFault(path, "is damaged, or holds Python objects other than arrays, which are unsafe") from error


def torch_array(stored: Any, path: Path) -> NDArray[Any]:
    """A tensor, an array, or eva's list of one tensor per patch."""
    parts = stored if isinstance(stored, list) else [stored]
    if odd := [part for part in parts if not isinstance(part, torch.Tensor | np.ndarray)]:
        raise FileFault(path, "holds no array", f", but a value of type {type(odd[0]).__name__}")
    _limit([sum(math.prod(part.shape) for part in parts)], path)
    arrays = [
        part
        if isinstance(part, np.ndarray)
        else (part.float() if part.dtype == torch.bfloat16 else part).numpy(force=True)
        for part in parts
    ]
    return np.array(arrays) if isinstance(stored, list) else arrays[0]
