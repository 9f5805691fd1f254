"""Finds each slide's files in a folder laid out by CLAM, TRIDENT, STAMP, slideflow or torchmil."""

import os
from pathlib import Path
from typing import NamedTuple

from milbench.data.file_faults import FileFault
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
        self._names: dict[Path, set[str]] = {}
        beside_features: dict[str, list[Path]] = {}
        visited = set()
        for parent, folders, names in os.walk(folder, followlinks=True):
            visited.add(os.path.realpath(parent))
            base = Path(parent)
            folders[:] = sorted(f for f in folders if f[0] != "." and os.path.realpath(base / f) not in visited)
            files = beside_features if base.name in NOT_FEATURES and base != folder else self.files
            for name in sorted(names):
                if name.lower().endswith(SUFFIXES) and not name.startswith(".") and not name.endswith(".index.npy"):
                    files.setdefault(without_extension(name), []).append(base / name)
        self.files = self.files or beside_features
        if not self.files:
            raise InputError(f"The feature folder {folder} holds no .h5, .pt or .npy file.")
        self._index = IdIndex(self.files)
        parents = {path.parent for paths in self.files.values() for path in paths} - {folder}
        self._subfolders = {parent.name for parent in parents} - {*TWINS, *TWINS.values()}

    def find(self, text: str) -> SlideFiles | None:
        """The files for a table's id, which may have an extension and name subfolders."""
        wanted = without_extension(text)
        slide = self._index.find(last_part(wanted))
        if slide is None:
            return None
        paths = self.files[slide]
        if len(paths) > 1:
            twins = {self._twin(path) for path in paths}
            paths = [path for path in paths if path not in twins]
        if "/" in wanted:
            inside = {path: without_extension(path.relative_to(self.folder).as_posix()) for path in paths}
            named = [path for path, name in inside.items() if f"/{wanted}".endswith(f"/{name}")]
            # B/007 is not A/007. Folders that this one does not have, as of the slide images, say nothing.
            if not named and last_part(wanted.rpartition("/")[0]) in self._subfolders:
                return None
            if len(paths) > 1 and len(named) == 1:
                paths, slide = named, inside[named[0]]
        if len(paths) > 1:
            advice = "Keep one file for each slide, or point data.features at one encoder's folder."
            raise FileFault(
                paths[0], "is not the only file for its slide", f": there is also {some(paths[1:])}", advice
            )
        path = paths[0]
        self._refuse_unfinished(path)
        return SlideFiles(slide, path, self._twin(path) or self._coordinates(path))

    def _listing(self, folder: Path) -> set[str]:
        if (names := self._names.get(folder)) is None:
            names = self._names[folder] = {entry.name for entry in folder.iterdir()} if folder.is_dir() else set()
        return names

    def _existing(self, folder: Path, *names: str) -> Path | None:
        listing = self._listing(folder)
        return next((folder / name for name in names if name in listing), None)

    def _twin(self, path: Path) -> Path | None:
        twin_folder = TWINS.get(path.parent.name)
        return self._existing(path.parent.with_name(twin_folder), f"{path.stem}.h5") if twin_folder else None

    def _coordinates(self, path: Path) -> Path | None:
        if path.suffix == ".npy" and path.parent.parent.name == "features":  # torchmil
            return self._existing(path.parent.parent.with_name("coords"), path.name)
        return self._existing(path.parent, f"{path.stem}.index.npz", f"{path.stem}.index.npy")  # slideflow

    def _refuse_unfinished(self, path: Path) -> None:
        """A killed extraction leaves an .h5 file that is valid but short."""
        if self._existing(path.parent, f"{path.name}.lock"):
            raise FileFault(
                path, "may be unfinished: its .lock file is still there", advice="Delete that if it is whole."
            )
        if path.parent.name == "h5_files" and path.parent != self.folder:
            tensors = path.parent.with_name("pt_files")
            if self._listing(tensors) and not self._existing(tensors, f"{path.stem}.pt"):
                raise FileFault(
                    path,
                    "may be cut short: it has no twin in pt_files, which CLAM writes once a slide is done",
                    advice="Extract it again, or point data.features at h5_files to take it as it is.",
                )
