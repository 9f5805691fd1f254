"""What decides a trial's numbers besides its data and recipe: device, precision, threads and seeds."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from statistics import median

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from milbench.core.recipe import Precision
from milbench.training.heap import memory_kept
from milbench.training.products import steady_products

# On smaller bags, rounding the weights at every step costs more than the faster products save.
FEWEST_PATCHES_FOR_BFLOAT16 = 128


def choose_precision(asked: Precision, bfloat16_hardware: bool, bag_sizes: Sequence[int]) -> Precision:
    """A fixed rule, never a timing, so that the same machine always gives the same numbers."""
    if asked != "auto":
        return asked
    return "bfloat16" if median(bag_sizes) >= FEWEST_PATCHES_FOR_BFLOAT16 and bfloat16_hardware else "float32"


def has_bfloat16(device: str) -> bool:
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))


@contextmanager
def isolated(seed: int, threads: int, device: str) -> Iterator[None]:
    """Sets the global state that a trial depends on, then restores it: workers and callers live on."""
    python_state, numpy_state, outer_threads = random.getstate(), np.random.get_state(), torch.get_num_threads()
    gpus = [torch.cuda.current_device()] if device == "cuda" else []
    with (
        torch.random.fork_rng(gpus),
        threadpool_limits(threads),
        torch.enable_grad(),
        _deterministic() if gpus else steady_products(),
        memory_kept(),
    ):
        random.seed(seed)
        np.random.seed(seed)
        torch.manual_seed(seed)
        torch.set_num_threads(threads)
        # Weight decay drives unused weights into the denormal range, where a CPU is many times slower.
        torch.set_flush_denormal(True)
        try:
            yield
        finally:
            torch.set_flush_denormal(False)
            torch.set_num_threads(outer_threads)
            np.random.set_state(numpy_state)
            random.setstate(python_state)


@contextmanager
def _deterministic() -> Iterator[None]:
    """Some CUDA kernels add in a varying order unless asked not to; those of a CPU never do."""
    if torch.are_deterministic_algorithms_enabled():
        yield
        return
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)
