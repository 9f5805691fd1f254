"""The cores and GPUs that this process may use."""

import os

import torch

from milbench.errors import InputError
from milbench.experiment.benchmark import Compute


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def choose_device(compute: Compute) -> str:
    if compute.threads > usable_cores():
        raise InputError(f"compute.threads is {compute.threads}, but only {usable_cores()} cores are available.")
    if compute.device == "cuda" and not torch.cuda.is_available():
        raise InputError("compute.device is cuda, but torch sees no GPU.")
    return "cuda" if compute.device != "cpu" and torch.cuda.is_available() else "cpu"
