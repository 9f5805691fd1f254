"""What a machine offers to trials."""

import os
from typing import NamedTuple

import torch

from milbench.errors import InputError
from milbench.experiment.benchmark import Compute
from milbench.training.runtime import has_bfloat16


class Hardware(NamedTuple):
    device: str
    bfloat16: bool


def usable_cores() -> int:
    """Within the CPU affinity and the SLURM allocation, neither of which Ray sees."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    allocated = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE")
    return min(cores, int(allocated)) if allocated and allocated.isdecimal() else cores


def local_hardware(compute: Compute) -> Hardware:
    if compute.threads > usable_cores():
        raise InputError(f"compute.threads is {compute.threads}, but only {usable_cores()} cores are available.")
    device = local_device(compute.device)
    return Hardware(device, has_bfloat16(device))


def local_device(asked: str) -> str:
    if asked == "cuda" and not torch.cuda.is_available():
        raise InputError("The device is cuda, but torch sees no GPU.")
    return "cuda" if asked != "cpu" and torch.cuda.is_available() else "cpu"
