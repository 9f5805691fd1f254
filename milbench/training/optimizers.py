"""Optimisers that call torch's fused kernels directly.

`torch.optim` imports torch's compiler, which takes over a second in each worker, and on a small bag its bookkeeping
costs as much as the update.
"""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from milbench.core import Recipe

Group = dict[str, Any]  # `params`, `lr` and `weight_decay`
EPSILON = 1e-8


class Optimizer:
    """As in `torch.optim`, a step leaves alone any parameter that has no gradient."""

    def __init__(self, param_groups: list[Group], recipe: Recipe) -> None:
        self.param_groups, self.recipe = param_groups, recipe
        self.parameters = [parameter for group in param_groups for parameter in group["params"]]
        self.state = {parameter: self._initial_state(parameter) for parameter in self.parameters}
        self.steps = 0

    @torch.no_grad()
    def step(self) -> None:
        self.steps += 1
        for group in self.param_groups:
            if moved := [parameter for parameter in group["params"] if parameter.grad is not None]:
                states = zip(*(self.state[parameter] for parameter in moved), strict=True)
                tensors = [moved, [parameter.grad for parameter in moved], *map(list, states)]
                self._update(tensors, group["lr"], group["weight_decay"])

    def zero_grad(self) -> None:
        for parameter in self.parameters:
            parameter.grad = None

    def state_dict(self) -> dict[str, Tensor]:
        """Flat, and of tensors only, so that safetensors can store it. They are not copies."""
        states = enumerate(self.state.values())
        tensors = {f"{index}.{slot}": tensor for index, state in states for slot, tensor in enumerate(state)}
        return {"steps": torch.tensor(self.steps), **tensors}

    def load_state_dict(self, saved: dict[str, Tensor]) -> None:
        for name, tensor in self.state_dict().items():
            tensor.copy_(saved[name])
        self.steps = int(saved["steps"])

    def _initial_state(self, parameter: Tensor) -> list[Tensor]:
        raise NotImplementedError

    def _update(self, tensors: list[Any], lr: float, weight_decay: float) -> None:
        """`tensors`: the parameters, their gradients, and then a list for each part of their state."""
        raise NotImplementedError


class SGD(Optimizer):
    def _initial_state(self, parameter: Tensor) -> list[Tensor]:
        return [torch.zeros_like(parameter)]

    def _update(self, tensors: list[Any], lr: float, weight_decay: float) -> None:
        parameters, gradients, velocities = tensors
        torch._fused_sgd_(
            parameters,
            gradients,
            velocities if self.recipe.momentum else [],
            weight_decay=weight_decay,
            momentum=self.recipe.momentum,
            lr=lr,
            dampening=0.0,
            nesterov=False,
            maximize=False,
            is_first_step=False,
        )


class Adam(Optimizer):
    """Weight decay is decoupled, unless the recipe names plain `adam`."""

    def _initial_state(self, parameter: Tensor) -> list[Tensor]:
        count = parameter.new_zeros((), dtype=torch.float32)
        return [torch.zeros_like(parameter), torch.zeros_like(parameter), count]

    def _update(self, tensors: list[Any], lr: float, weight_decay: float, epsilon: float = EPSILON) -> None:
        parameters, gradients, means, squares, counts = tensors[:5]
        torch._foreach_add_(counts, 1)
        kernel = torch._fused_adam_ if self.recipe.optimizer == "adam" else torch._fused_adamw_
        kernel(
            parameters,
            gradients,
            means,
            squares,
            [],
            counts,
            lr=lr,
            beta1=self.recipe.betas[0],
            beta2=self.recipe.betas[1],
            weight_decay=weight_decay,
            eps=epsilon,
            amsgrad=False,
            maximize=False,
        )


class LookaheadRAdam(Adam):
    """RAdam with decoupled weight decay (Liu et al., 2020) inside Lookahead (Zhang et al., 2019).

    torch has no fused RAdam, but each of its steps is an AdamW step at another rate and epsilon.
    """

    PERIOD = 6
    PULL = 0.5
    # Beside this epsilon the second moment vanishes, which leaves the momentum step that RAdam starts with.
    OVERWHELMING = 2.0**60

    @torch.no_grad()
    def step(self) -> None:
        super().step()
        if self.steps % self.PERIOD == 0:
            for parameter, (*_, slow) in self.state.items():
                parameter.copy_(slow.lerp_(parameter, 1.0 if self.steps == self.PERIOD else self.PULL))

    def _initial_state(self, parameter: Tensor) -> list[Tensor]:
        return [*super()._initial_state(parameter), torch.zeros_like(parameter)]

    def _update(self, tensors: list[Any], lr: float, weight_decay: float, epsilon: float = EPSILON) -> None:
        gain, epsilon = self._rectification(self.steps, self.recipe.betas[1], epsilon)
        super()._update(tensors, lr * gain, weight_decay / gain, epsilon)

    def _rectification(self, step: int, beta: float, epsilon: float) -> tuple[float, float]:
        limit = 2 / (1 - beta) - 1
        length = limit - 2 * step * beta**step / (1 - beta**step)
        if length < 5:
            return self.OVERWHELMING, self.OVERWHELMING
        gain = math.sqrt((length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length))
        return gain, epsilon / math.sqrt(1 - beta**step)


def clip_gradients(parameters: Iterable[Tensor], limit: float) -> None:
    """Scales the gradients down until their joint norm is at most `limit`."""
    if gradients := [parameter.grad for parameter in parameters if parameter.grad is not None]:
        norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))
        torch._foreach_mul_(gradients, (limit / (norm + 1e-6)).clamp_(max=1))


def make_optimizer(model: nn.Module, recipe: Recipe) -> Optimizer:
    decayed: list[Tensor] = []
    spared: list[Tensor] = []
    for name, parameter in model.named_parameters():
        is_bias = name.endswith("bias") or isinstance(model.get_submodule(name.rpartition(".")[0]), nn.LayerNorm)
        if parameter.requires_grad:
            (spared if is_bias and not recipe.decay_biases else decayed).append(parameter)
    groups = [
        {"params": params, "lr": recipe.lr, "weight_decay": decay}
        for params, decay in ((decayed, recipe.weight_decay), (spared, 0.0))
        if params
    ]
    kind = {"sgd": SGD, "adam": Adam, "adamw": Adam, "lookahead_radam": LookaheadRAdam}[recipe.optimizer]
    return kind(groups, recipe)
