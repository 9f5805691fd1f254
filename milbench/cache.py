"""The user's private cache. Losing or damaging any of it costs only time."""

import hashlib
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from milbench.files import digest, write_text

KINDS = ("index", "sites", "simulated", "reports")


def cache_folder(kind: str) -> Path:
    assert kind in KINDS
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "milbench"
    folder = Path(os.environ.get("MILBENCH_CACHE") or default).absolute() / kind
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def recall(kind: str, key: Any) -> Any:
    """None unless a sound value is stored."""
    with suppress(OSError):
        checksum, _, text = (cache_folder(kind) / f"{digest(key)}.json").read_bytes().partition(b"\n")
        if checksum == hashlib.sha256(text).hexdigest().encode():
            return json.loads(text)
    return None


def remember(kind: str, key: Any, value: Any) -> None:
    text = json.dumps(value)
    with suppress(OSError):
        write_text(cache_folder(kind) / f"{digest(key)}.json", f"{hashlib.sha256(text.encode()).hexdigest()}\n{text}")


def stamp(paths: Iterable[Path]) -> list[int]:
    """Changes whenever one of the files does."""
    # A copy can keep the size and modification time of the file that it replaces, but not its change time.
    return [value for stat in map(Path.stat, paths) for value in (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)]
