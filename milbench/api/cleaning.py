"""`clean`: removes milbench's caches, and what killed runs have left."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import gettempdir

from milbench.api.output_folder import claimed
from milbench.cache import KINDS, cache_folder
from milbench.experiment.manifest import read_manifest
from milbench.experiment.scratch import remove_abandoned


def clean(folders: Sequence[str | Path] = ()) -> list[Path]:
    """Gives what it removed. In runs' `folders` that is scratch space and checkpoints, never a record."""
    removed = [path for root in {gettempdir(), "/tmp"} for path in remove_abandoned(Path(root))]
    for out in map(Path, folders):
        read_manifest(out)
        with claimed(out):
            removed += remove_abandoned(out) + _remove(out / "checkpoints")
    return removed + [path for name in KINDS for path in _remove(cache_folder(name))]


def _remove(folder: Path) -> list[Path]:
    if not folder.is_dir() or not any(folder.iterdir()):
        return []
    shutil.rmtree(folder)
    return [folder]
