"""Survival as discrete hazards over four time bins."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from torch import Tensor
from torch.nn.functional import softplus

from milbench.core import Outcome, Target, Task

BINS = 4


class Survival(Task):
    name = "survival"
    headline = "c_index"
    time_to_event = True

    def __init__(self, edges: Sequence[float] = ()) -> None:
        """`edges`: the three times at which one bin ends and the next begins; `fit` finds them."""
        self.edges = tuple(edges)
        self.training: Sequence[Outcome] = ()

    @property
    def out_dim(self) -> int:
        return BINS

    def fit(self, training: Sequence[Outcome]) -> Self:
        event_times = [outcome.time for outcome in training if outcome.label]
        fitted = type(self)(np.quantile(event_times, np.arange(1, BINS) / BINS).tolist())
        fitted.training = training
        return fitted

    def target(self, outcome: Outcome) -> Target:
        if not self.edges:
            raise ValueError("Survival has no time bins yet: pass `edges`, or call `fit`.")
        return Target(self, bisect_right(self.edges, outcome.time), event=bool(outcome.label))

    def loss(self, logits: Tensor, target: Target) -> Tensor:
        # softplus(x) = -log(1 - hazard), and -log(hazard) is that less x.
        loss = softplus(logits[..., : target.label + 1]).sum(-1)
        return (loss - logits[..., target.label] if target.event else loss).mean()

    def predict(self, logits: Tensor) -> Tensor:
        return -(-logits).sigmoid().cumprod(-1).sum(-1, keepdim=True)

    def base_rate(self, outcomes: Sequence[Outcome]) -> list[float]:
        follow_up = sum(outcome.time for outcome in outcomes)
        return [sum(outcome.label for outcome in outcomes) / (follow_up or 1.0)]

    def metrics(self, outcomes: Sequence[Outcome], predictions: Tensor) -> dict[str, float]:
        from milbench.tasks.concordance import harrell, uno

        risks = predictions[:, 0].numpy()
        return {"c_index": harrell(outcomes, risks), "c_index_uno": uno(self.training or outcomes, outcomes, risks)}

    def columns(self, outcomes: Sequence[Outcome], predictions: Tensor) -> dict[str, list[Any]]:
        return {
            "time": [outcome.time for outcome in outcomes],
            "event": [outcome.label for outcome in outcomes],
            "risk": predictions[:, 0].tolist(),
        }

    def label_names(self) -> Sequence[str]:
        return ("censored", "events")

    def state(self) -> dict[str, Any]:
        return {"edges": list(self.edges)}
