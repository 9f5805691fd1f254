"""Claims a run's folder."""

import fcntl
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from milbench.errors import InputError, some
from milbench.experiment.manifest import MANIFEST, stored_manifest
from milbench.files import remove
from milbench.reporting.write import RESULT_FILES


def default_folder(name: str) -> Path:
    return Path("results") / re.sub(r"[^\w.-]|^\.", "_", name)


@contextmanager
def claimed(out: Path) -> Iterator[None]:
    """One command at a time writes to a folder, and never over files that are not a run's."""
    ours = (out / MANIFEST).exists() or (out / "trials").is_dir()
    if not ours and (foreign := [name for name in RESULT_FILES if (out / name).exists()]):
        raise InputError(f"{out} holds {some(foreign)}, which a run would overwrite. Choose another --out.")
    stored_manifest(out)  # a damaged one may be replaced, but not that of a newer format
    try:
        out.mkdir(parents=True, exist_ok=True)
        lock = (out / ".lock").open("w")
    except OSError as error:
        raise InputError(f"The output folder {out} cannot be written: {error.strerror}.") from error
    with lock:
        with suppress(OSError):  # some cluster file systems have no locks
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"Another milbench command is using {out}. Wait, or choose another --out.") from None

        for draft in [*out.glob(".*.partial"), *out.glob("*/.*.partial")] if ours else []:  # of a killed command
            remove(draft)
        yield
