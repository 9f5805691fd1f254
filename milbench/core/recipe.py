"""How a method is trained."""

import math
from dataclasses import dataclass
from typing import Literal

Precision = Literal["auto", "float32", "bfloat16"]


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Every field can be overridden under `train` in a benchmark file.

    `warmup`, `milestones` and `min_share` are shares of `epochs`, so they scale with it.
    """

    optimizer: Literal["adam", "adamw", "sgd", "lookahead_radam"] = "adam"
    lr: float = 2e-4
    weight_decay: float = 1e-5
    decay_biases: bool = True  # False spares biases and LayerNorm weights
    betas: tuple[float, float] = (0.9, 0.999)
    momentum: float = 0.9  # of SGD

    epochs: int = 200
    schedule: Literal["constant", "cosine", "step"] = "constant"
    schedule_unit: Literal["epoch", "update"] = "epoch"  # how often the rate moves
    warmup: float = 0.0
    min_lr: float = 0.0  # where the cosine ends
    milestones: tuple[float, ...] = (0.5,)  # where the step schedule multiplies the rate by `lr_drop`
    lr_drop: float = 0.2

    accumulate: int = 1  # bags whose gradients are averaged into one update
    clip: float | None = None  # largest gradient norm of each of the aggregator's `clip_groups`
    balance: bool = False  # draw each class (or events and censorings) equally often
    patience: int | None = 20  # stop after this many epochs without a lower validation loss
    min_share: float = 0.25  # but not before this share of the epochs

    precision: Precision = "auto"

    def __post_init__(self) -> None:
        for name in ("lr", "epochs", "accumulate", "clip", "patience", "lr_drop"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise ValueError(f"{name} must be above 0, not {value}")
        for name in ("weight_decay", "min_lr"):
            if not 0 <= (value := getattr(self, name)) < math.inf:
                raise ValueError(f"{name} must be 0 or more, not {value}")
        for name in ("warmup", "min_share", "milestones"):
            value = getattr(self, name)
            if not all(0 <= share <= 1 for share in (value if name == "milestones" else [value])):
                raise ValueError(f"{name} is a share of the epochs, from 0 to 1, not {value}")
        if not all(0 <= rate < 1 for rate in (*self.betas, self.momentum)):
            raise ValueError("betas and momentum must be at least 0 and below 1")
