"""`verify`: runs every check on one aggregator."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from milbench.conformance.contract import CHECKS, IN_DIM, Breach, NotOffered
from milbench.conformance.learning import learning
from milbench.registry import Registry, build, resolve_settings
from milbench.training.runtime import isolated


class Finding(NamedTuple):
    check: str
    verdict: Literal["ok", "skipped", "FAILED"]
    detail: str = ""


def verify(name: str, plugins: Sequence[str | Path] = (), **settings: Any) -> list[Finding]:
    cls = Registry([Path(path) for path in plugins]).get(name)
    resolve_settings(name, cls, settings)
    findings = []
    for check in (*CHECKS, learning):
        title = check.__doc__ or check.__name__
        try:
            with isolated(seed=0, threads=1, device="cpu"):
                check(lambda task: build(name, cls, IN_DIM, task, settings))
            findings.append(Finding(title, "ok"))
        except NotOffered as reason:
            findings.append(Finding(title, "skipped", str(reason)))
        except Exception as error:
            findings.append(Finding(title, "FAILED", str(error) if isinstance(error, Breach) else repr(error)))
    return findings
