"""A script that outlives a command, however that ends, to clear away one of its scratch folders.

It reads the folder's path until its input closes. Ray's agents, which were started in that folder, would
otherwise outlive a killed driver by a minute.
"""

import os
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path


def clear(folder: Path) -> None:
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            is_rays = b"ray" in (process / "cmdline").read_bytes()
            if is_rays and (process / "cwd").readlink().is_relative_to(folder):
                os.kill(int(process.name), signal.SIGKILL)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__" and (path := sys.stdin.buffer.read()).endswith(b"\0"):
    clear(Path(os.fsdecode(path[:-1])).resolve())
