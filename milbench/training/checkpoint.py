"""A trial's state at the end of an epoch, so that a killed trial continues to the very same weights."""

import hashlib
import io
import random
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch

from milbench.files import published

CHECKSUM_BYTES = 32


class Checkpoint:
    def __init__(self, path: Path, every: float, device: str) -> None:
        """`every`: the seconds of training that may be lost."""
        self.path, self.every, self.device = path, every, device
        self.started = self.saved = time.monotonic()
        self.earlier_seconds = 0.0

    def due(self) -> bool:
        return time.monotonic() - self.saved >= self.every

    def save(self, state: dict[str, Any]) -> None:
        name, key, *rest = np.random.get_state()
        generators = {
            "python": random.getstate(),
            "numpy": (name, np.asarray(key).tolist(), *rest),
            "torch": torch.get_rng_state(),
            "cuda": torch.cuda.get_rng_state() if self.device == "cuda" else None,
        }
        seconds = self.earlier_seconds + time.monotonic() - self.started
        buffer = io.BytesIO()
        torch.save((state, generators, seconds), buffer)
        self.path.parent.mkdir(exist_ok=True)
        with published(self.path) as draft:
            draft.write_bytes(hashlib.sha256(buffer.getbuffer()).digest() + buffer.getvalue())
        self.saved = time.monotonic()

    def restore(self) -> dict[str, Any] | None:
        """Also sets the global random generators. None if there is no sound checkpoint."""
        stored = self.path.read_bytes() if self.path.exists() else b""
        if hashlib.sha256(stored[CHECKSUM_BYTES:]).digest() != stored[:CHECKSUM_BYTES]:
            return None
        state, generators, self.earlier_seconds = torch.load(
            io.BytesIO(stored[CHECKSUM_BYTES:]), map_location="cpu", weights_only=True
        )
        random.setstate(generators["python"])
        np.random.set_state(generators["numpy"])
        torch.set_rng_state(generators["torch"])
        if self.device == "cuda":
            torch.cuda.set_rng_state(generators["cuda"])
        return state
