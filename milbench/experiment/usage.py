"""The time and memory that a trial took, and the versions that it ran on."""

import platform
import re
import resource
import time
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import torch


class Usage:
    def __init__(self, device: str) -> None:
        self.device, self.started = device, time.time()
        if device == "cuda":
            torch.cuda.reset_peak_memory_stats()
        with suppress(OSError):  # a reused worker would report an earlier trial's peak
            Path("/proc/self/clear_refs").write_text("5")

    def seconds(self) -> float:
        return time.time() - self.started

    def peak_memory(self) -> int:
        """In bytes: of the GPU's tensors, or of the whole process."""
        if self.device == "cuda":
            return torch.cuda.max_memory_allocated()
        with suppress(OSError):
            if peak := re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text()):
                return int(peak[1]) * 1024
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # macOS


@cache
def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("milbench", "torch", "numpy", "scikit-learn")}
    return {"python": platform.python_version(), **libraries}
