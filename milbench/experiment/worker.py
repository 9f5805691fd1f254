"""What runs in a worker. Work arrives as files in the run's private folder, so no patient id passes through Ray."""

import pickle
import time
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch

from milbench.experiment.hardware import Hardware
from milbench.experiment.job import Job, attempt
from milbench.experiment.placement import trials_per_card
from milbench.experiment.plan import Trial
from milbench.experiment.trial import run_trial
from milbench.registry import Registry
from milbench.training.runtime import has_bfloat16

JOB = "job"
SECONDS_BETWEEN_REPORTS = 1.0


@lru_cache(maxsize=1)
def _job(folder: Path) -> Job:
    return pickle.loads((folder / JOB).read_bytes())


def _trial(folder: Path, name: str) -> Trial:
    return pickle.loads((folder / name).read_bytes())


def work(folder: Path, name: str, device_share: float, report: Callable[[dict[str, Any]], None]) -> dict[str, Any]:
    reported, reached = -SECONDS_BETWEEN_REPORTS, 0

    def on_epoch(epoch: int) -> None:
        nonlocal reported, reached
        reached = epoch
        if time.monotonic() - reported >= SECONDS_BETWEEN_REPORTS:
            report({"epoch": epoch})
            reported = time.monotonic()

    on_epoch(0)
    job = replace(_job(folder), device_share=device_share)
    message, gpu_memory = attempt(run_trial, job, _trial(folder, name), on_epoch) or ("", False)
    torch.cuda.empty_cache()  # for the card's other trials
    return {"epoch": reached, "failure": message, "gpu_memory": gpu_memory}


def measure(folder: Path, names: list[str]) -> list[int]:
    def fitting(name: str) -> int:
        try:
            return trials_per_card(_job(folder), _trial(folder, name))
        except Exception:  # the trial itself will meet the cause, and report it
            return 1

    return list(map(fitting, names))


def hardware(device: str) -> Hardware | None:
    return Hardware(device, has_bfloat16(device)) if device == "cpu" or torch.cuda.is_available() else None


def obstacle(folder: Path, names: list[str]) -> str:
    """Why this node could not run these trials; empty if it can."""
    if not (folder / JOB).exists():
        return f"it cannot see the features and the output folder, {folder.parent}"
    try:
        for name in names:
            _job(folder).aggregator_class(_trial(folder, name))
    except Exception as error:
        return " ".join(Registry(_job(folder).plugins).broken_plugins) or str(error)
    return ""
