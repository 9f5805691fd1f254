"""Optimisers, all on torch's fused kernels."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import SGD, Adam, AdamW, Optimizer

from milbench.core import Recipe


def make_optimizer(model: nn.Module, recipe: Recipe) -> Optimizer:
    decayed: list[Tensor] = []
    spared: list[Tensor] = []
    for name, parameter in model.named_parameters():
        is_bias = name.endswith("bias") or isinstance(model.get_submodule(name.rpartition(".")[0]), nn.LayerNorm)
        if parameter.requires_grad:
            (spared if is_bias and not recipe.decay_biases else decayed).append(parameter)
    groups = [
        {"params": params, "weight_decay": decay}
        for params, decay in ((decayed, recipe.weight_decay), (spared, 0.0))
        if params
    ]
    if recipe.optimizer == "sgd":
        return SGD(groups, recipe.lr, momentum=recipe.momentum, fused=True)
    kind = {"adam": Adam, "adamw": AdamW, "lookahead_radam": LookaheadRAdam}[recipe.optimizer]
    return kind(groups, recipe.lr, betas=recipe.betas, fused=True)


class LookaheadRAdam(AdamW):
    """RAdam with decoupled weight decay (Liu et al., 2020) inside Lookahead (Zhang et al., 2019).

    torch has no fused RAdam, but each of its steps is an AdamW step at another rate and epsilon.
    """

    PERIOD = 6
    PULL = 0.5
    # Beside this epsilon the second moment vanishes, which leaves the momentum step that RAdam starts with.
    OVERWHELMING = 2.0**60

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> Any:
        stated = [{key: group[key] for key in ("lr", "eps", "weight_decay")} for group in self.param_groups]
        for group in self.param_groups:
            group["steps"] = group.get("steps", 0) + 1
            gain, group["eps"] = self._rectification(group["steps"], group["betas"][1], group["eps"])
            group["lr"] *= gain
            group["weight_decay"] /= gain
        loss = super().step(closure)
        for group, settings in zip(self.param_groups, stated, strict=True):
            group.update(settings)
            if group["steps"] == self.PERIOD:
                group["slow"] = [parameter.clone() for parameter in group["params"]]
            elif group["steps"] % self.PERIOD == 0:
                for parameter, slow in zip(group["params"], group["slow"], strict=True):
                    parameter.copy_(slow.lerp_(parameter, self.PULL))
        return loss

    def _rectification(self, step: int, beta: float, epsilon: float) -> tuple[float, float]:
        limit = 2 / (1 - beta) - 1
        length = limit - 2 * step * beta**step / (1 - beta**step)
        if length < 5:
            return self.OVERWHELMING, self.OVERWHELMING
        gain = math.sqrt((length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length))
        return gain, epsilon / math.sqrt(1 - beta**step)
