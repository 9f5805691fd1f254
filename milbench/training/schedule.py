"""The learning rate at each update."""

import math

from milbench.core import Recipe


def learning_rate(recipe: Recipe, epoch: int, update: int, updates_per_epoch: int) -> float:
    """`epoch` and `update` (within the epoch) count from 0."""
    by_update = recipe.schedule_unit == "update"
    tick = epoch * updates_per_epoch + update if by_update else epoch
    total = recipe.epochs * (updates_per_epoch if by_update else 1)
    warmup = round(recipe.warmup * total)
    # By epochs, the last one of the warm-up already has the full rate.
    ramp = warmup if by_update else warmup - 1
    if tick < warmup:
        return recipe.lr * tick / ramp if ramp else recipe.lr
    if recipe.schedule == "cosine":
        floor = min(recipe.min_lr, recipe.lr)
        return floor + (recipe.lr - floor) * (1 + math.cos(math.pi * (tick - warmup) / (total - warmup))) / 2
    if recipe.schedule == "step":
        return recipe.lr * recipe.lr_drop ** sum(tick >= share * total for share in recipe.milestones)
    return recipe.lr
