"""Private temporary folders. If even their janitor is killed, the next run removes them."""

import fcntl
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from tempfile import gettempdir, mkdtemp

PREFIX, LOCK = "milbench-", "in-use"


@contextmanager
def scratch_folder(root: Path | None = None) -> Iterator[Path]:
    root = root or Path(gettempdir())
    remove_abandoned(root)
    folder = Path(mkdtemp(prefix=PREFIX, dir=root))
    command = [sys.executable, "-I", "-S", str(Path(__file__).with_name("janitor.py"))]
    janitor = Popen(command, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, bufsize=0, start_new_session=True)
    try:
        assert janitor.stdin
        janitor.stdin.write(bytes(folder.absolute()) + b"\0")
        with (folder / "new").open("w") as lock:
            # Named only once it is held. Where there are no locks it stays unnamed, and so is never taken as abandoned.
            with suppress(OSError):
                fcntl.flock(lock, fcntl.LOCK_EX)
                (folder / "new").rename(folder / LOCK)
            yield folder
    finally:
        janitor.communicate()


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
