"""What the suites share: options, simulated inputs, fresh processes and Markdown."""

import os
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import torch
import yaml
from torch import Tensor

from milbench.data.simulation import simulate_slides
from milbench.data.spec import Simulation

WIDTH = 1024


@dataclass(frozen=True)
class Options:
    """Where `methods` or `sizes` is empty, each suite has its own."""

    methods: Sequence[str]
    sizes: Sequence[int]
    scale: float
    spread: float
    threads: int
    device: str
    data: Path | None
    scratch: Path

    def scaled(self, amount: int, least: int = 1) -> int:
        return max(round(amount * self.scale), least)


def simulated_bag(patches: int) -> Tensor:
    spec = Simulation(patients=1, patches=(patches, patches), width=WIDTH)
    return torch.from_numpy(next(simulate_slides(spec)).features).clone()


def fresh_process() -> ProcessPoolExecutor:
    """One that inherits neither the allocator's settings nor its memory."""
    return ProcessPoolExecutor(1, get_context("spawn"))


def write_benchmark(folder: Path, options: Options, **keys: Any) -> Path:
    """A benchmark file for the simulated cohort in `folder`."""
    data = {"features": "features", "labels": "labels.csv", "classes": ["normal", "tumour"], "patient": "patient"}
    compute = {"device": options.device, "threads": options.threads}
    path = folder / "benchmark.yaml"
    path.write_text(yaml.safe_dump({"task": "classification", "data": data, "compute": compute, **keys}))
    return path


def seconds_of(*arguments: object, module: str = "milbench") -> float:
    """The wall-clock time of a command, start-up included, with no limit on its threads but its own."""
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    start = time.perf_counter()
    command = [sys.executable, "-m", module, *map(str, arguments)]
    finished = subprocess.run(command, capture_output=True, text=True, env=environment)
    if finished.returncode:
        raise RuntimeError(f"{' '.join(command)} failed:\n{finished.stdout}{finished.stderr}")
    return time.perf_counter() - start


def table(caption: str, header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in (header, ["---"] * len(header), *rows)]
    return "\n".join([caption, "", *lines, ""])
