"""Finds each slide's files in a folder laid out by CLAM, TRIDENT, STAMP, slideflow or torchmil."""

import os
from pathlib import Path
from typing import NamedTuple

from milbench.data.ids import IdIndex, last_part, without_extension
from milbench.errors import InputError, some

SUFFIXES = (".h5", ".hdf5", ".pt", ".pth", ".npy")
# The folder of tensors, and the folder beside it that holds the same features with their coordinates.
TWINS = {"pt_files": "h5_files", "feats_pt": "feats_h5"}
# Folders in which tools keep other things under the slides' names.
NOT_FEATURES = {"patches", "coords", "labels", "patch_labels"}


class SlideFiles(NamedTuple):
    slide: str
    features: Path
    companion: Path | None = None  # another file that holds the coordinates


class FeatureFolder:
    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise InputError(f"The feature folder {folder} does not exist.")
        self.folder = folder
        self.files: dict[str, list[Path]] = {}
        self._listings: dict[Path, set[str]] = {}
        visited = set()
        for parent, folders, names in os.walk(folder, followlinks=True):
            visited.add(os.path.realpath(parent))
            base = Path(parent)
            folders[:] = sorted(f for f in folders if f[0] != "." and os.path.realpath(base / f) not in visited)
            for name in sorted(names):
                if name.lower().endswith(SUFFIXES) and not name.startswith(".") and not name.endswith(".index.npy"):
                    self.files.setdefault(without_extension(name), []).append(base / name)
        if not self.files:
            raise InputError(f"The feature folder {folder} holds no .h5, .pt or .npy file.")
        self._index = IdIndex(self.files)

    def find(self, text: str) -> SlideFiles | None:
        """The files for a table's id, which may have an extension and name subfolders."""
        slide = self._index.find(last_part(without_extension(text)))
        if slide is None:
            return None
        paths = self.files[slide]
        if len(paths) > 1:
            paths = [path for path in paths if path.parent.name not in NOT_FEATURES] or paths
            twins = {self._twin(path) for path in paths}
            paths = [path for path in paths if path not in twins]
        if "/" in (wanted := without_extension(text)):
            inside = {path: without_extension(path.relative_to(self.folder).as_posix()) for path in paths}
            named = [path for path, name in inside.items() if f"/{wanted}".endswith(f"/{name}")]
            if len(paths) > 1 and len(named) == 1:
                paths, slide = named, inside[named[0]]
        if len(paths) > 1:
            raise InputError(f"There are {len(paths)} feature files for '{slide}': {some(paths)}.")
        path = paths[0]
        self._refuse_unfinished(path)
        return SlideFiles(slide, path, self._twin(path) or self._coordinates(path))

    def _listing(self, folder: Path) -> set[str]:
        if folder not in self._listings:
            self._listings[folder] = {entry.name for entry in folder.iterdir()} if folder.is_dir() else set()
        return self._listings[folder]

    def _existing(self, folder: Path, name: str) -> Path | None:
        return folder / name if name in self._listing(folder) else None

    def _twin(self, path: Path) -> Path | None:
        twin_folder = TWINS.get(path.parent.name)
        return self._existing(path.parent.with_name(twin_folder), f"{path.stem}.h5") if twin_folder else None

    def _coordinates(self, path: Path) -> Path | None:
        if path.suffix == ".npy" and path.parent.parent.name == "features":  # torchmil
            return self._existing(path.parent.parent.with_name("coords"), path.name)
        beside = (self._existing(path.parent, f"{path.stem}.index{suffix}") for suffix in (".npz", ".npy"))
        return next(filter(None, beside), None)  # slideflow

    def _refuse_unfinished(self, path: Path) -> None:
        """A killed extraction leaves an .h5 file that is valid but short."""
        if self._existing(path.parent, f"{path.name}.lock"):
            raise InputError(f"{path} may be unfinished: its .lock file is still there. Delete that if it is whole.")
        if path.parent.name == "h5_files" and path.parent != self.folder:
            tensors = path.parent.with_name("pt_files")
            if self._listing(tensors) and not self._existing(tensors, f"{path.stem}.pt"):
                raise InputError(
                    f"{path} may be cut short: it has no twin in pt_files, which CLAM writes once a slide is done. "
                    "Extract it again, or point data.features at h5_files to take it as it is."
                )
