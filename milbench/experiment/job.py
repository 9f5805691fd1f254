"""What the trials of a run share, and what becomes of one that fails."""

import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import torch

from milbench.core import Aggregator
from milbench.data.cohort import Cohort
from milbench.data.store import FeatureStore
from milbench.errors import first_line
from milbench.experiment.plan import Trial
from milbench.files import write_text
from milbench.registry import Registry
from milbench.registry.fingerprint import fingerprint
from milbench.registry.lookup import is_findable

OnEpoch = Callable[[int], None]


@dataclass(frozen=True)
class Job:
    cohorts: dict[str, Cohort]
    store: FeatureStore
    plugins: list[Path]
    classes: dict[str, type[Aggregator]]  # those found so far; a worker looks up the others, once
    out: Path
    checkpoint_seconds: float
    device_share: float = 1.0  # of the GPU that a trial runs on

    def aggregator_class(self, trial: Trial) -> type[Aggregator]:
        name = trial.identity["aggregator"]
        if name not in self.classes:
            cls = Registry(self.plugins).get(name)
            if fingerprint(cls) != trial.identity["code"]:
                raise RuntimeError("the worker's code is not the planned one: it was edited, or differs between nodes")
            self.classes[name] = cls
        return self.classes[name]

    def for_workers(self) -> Self:
        """Only classes of the user's own program travel: no worker could look them up."""
        return replace(self, classes={name: cls for name, cls in self.classes.items() if not is_findable(name, cls)})


class Failure(NamedTuple):
    message: str
    gpu_memory: bool = False  # it may pass with the whole card


def log_failure(out: Path, trial: Trial, cause: str, details: str, gpu_memory: bool = False) -> Failure:
    log = log_path(out, trial)
    with suppress(OSError):  # a full disk may be the very cause
        log.parent.mkdir(exist_ok=True)
        write_text(log, f"{trial}\n{details}\n")
        cause += f" (log: {log})"
    return Failure(cause, gpu_memory)


def log_path(out: Path, trial: Trial) -> Path:
    return out / "logs" / f"{trial.hash}.log"


def attempt(run: Callable[[Job, Trial, OnEpoch], None], job: Job, trial: Trial, on_epoch: OnEpoch) -> Failure | None:
    try:
        run(job, trial, on_epoch)
    except (Exception, SystemExit) as error:
        cause = f"{type(error).__name__}: {first_line(error)}"
        return log_failure(job.out, trial, cause, traceback.format_exc(), isinstance(error, torch.OutOfMemoryError))
    log_path(job.out, trial).unlink(missing_ok=True)
    return None
