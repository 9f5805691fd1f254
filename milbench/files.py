"""Writes that never leave half a file."""

import hashlib
import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4


@contextmanager
def published(path: Path) -> Iterator[Path]:
    """Gives a place to build a file or folder, which takes the name `path` only once it is whole."""
    draft = path.with_name(f".{path.name}.{uuid4().hex[:8]}.partial")
    try:
        yield draft
        try:
            draft.replace(path)
        except OSError:
            # Folders are named by content, so one that another process finished first is as good as ours.
            if not (draft.is_dir() and path.is_dir()):
                raise
    finally:
        remove(draft)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with published(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


def write_together(folder: Path, files: Mapping[str, str | bytes | None]) -> None:
    """Replaces no file until all are written, so that a full disk leaves the old set whole. None removes one."""
    with ExitStack() as drafts:
        for name, content in files.items():
            if content is not None:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                draft = drafts.enter_context(published(folder / name))
                draft.write_bytes(content.encode() if isinstance(content, str) else content)
    for name in files:
        if files[name] is None:
            (folder / name).unlink(missing_ok=True)


def digest(value: Any) -> str:
    """A name for a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=repr).encode()).hexdigest()[:20]
