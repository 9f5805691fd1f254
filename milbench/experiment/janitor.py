"""A script that outlives a command, however that ends, to clear away one of its scratch folders.

It reads the folder's path until its input closes. Ray's agents, which carry the path among their arguments, would
otherwise outlive a killed driver by a minute.
"""

import os
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path


def clear(folder: bytes) -> None:
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            arguments = (process / "cmdline").read_bytes()
            if folder + b"/" in arguments and b"/ray/" in arguments:
                os.kill(int(process.name), signal.SIGKILL)
    shutil.rmtree(os.fsdecode(folder), ignore_errors=True)


if __name__ == "__main__" and (path := sys.stdin.buffer.read()).endswith(b"\0"):
    clear(path[:-1])
