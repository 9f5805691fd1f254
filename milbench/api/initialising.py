"""`init`: writes a benchmark file, for a user's data or from those that milbench ships."""

import os
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

from milbench.api.shipped_files import shipped
from milbench.console import say, warn
from milbench.errors import InputError


def init(
    features: str | Path | None = None,
    labels: str | Path | None = None,
    out: str | Path = "benchmark.yaml",
    *,
    from_: str | None = None,
    ask: Callable[[str], str] | None = None,
    **answers: Any,
) -> Path:
    """Writes the shipped benchmark `from_`, or one for `features` and `labels`, which it also checks.

    `answers` are the command's options. What is neither given nor evident goes to `ask`, such as `input`.
    """
    out = Path(out).expanduser()
    if os.path.lexists(out):
        raise InputError(f"{out} exists already. Choose another name with --out.")
    if from_ is not None:
        if any(value is not None for value in (features, labels, *answers.values())):
            raise InputError("--from writes a shipped file as it is, so it goes only with --out.")
        _write_shipped(from_, out)
    elif features is None or labels is None:
        raise InputError("Give --features and --labels for your own data, or a shipped benchmark, as in --from demo.")
    else:
        # Imported here, so that --from does not wait for torch.
        from milbench.api.checking import check
        from milbench.api.interview import interview

        _write_new(out, interview(features, labels, out, ask=ask, **answers))
        check(out)
        _tell_command(out)
    return out


def _write_shipped(name: str, out: Path) -> None:
    benchmark = shipped(name)
    for place, text in benchmark.companions.items():
        if not (path := out.parent / place).exists():
            _write_new(path, text)
        elif path.read_bytes() != text.encode():
            warn(f"{out} uses your {path}, which differs from the shipped one.")
    _write_new(out, benchmark.text)
    _tell_command(out, " --download" * benchmark.downloads)


def _write_new(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}. Choose another name with --out.") from error
    say(f"Wrote {path}")


def _tell_command(out: Path, options: str = "") -> None:
    say(f"Next: milbench run {shlex.quote(str(out))}{options}")
