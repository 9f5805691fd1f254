"""Private temporary folders. Those that a killed run leaves behind are removed by the next."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import gettempdir, mkdtemp

PREFIX, LOCK = "milbench-", "in-use"


@contextmanager
def scratch_folder(root: Path | None = None) -> Iterator[Path]:
    root = root or Path(gettempdir())
    remove_abandoned(root)
    folder = Path(mkdtemp(prefix=PREFIX, dir=root))
    try:
        with (folder / "new").open("w") as lock:
            # Named only once it is held. Where there are no locks it stays unnamed, and so is never taken as abandoned.
            with suppress(OSError):
                fcntl.flock(lock, fcntl.LOCK_EX)
                (folder / "new").rename(folder / LOCK)
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def remove_abandoned(root: Path) -> list[Path]:
    removed = []
    for folder in root.glob(f"{PREFIX}*"):
        with suppress(OSError):
            if folder.lstat().st_uid == os.getuid():
                with (folder / LOCK).open("r+") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(folder)
                removed.append(folder)
    return removed
