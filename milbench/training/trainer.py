"""One loop for every method and task. It is never given the test part."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from milbench.core import Aggregator, Outcome, Recipe, Task
from milbench.data.dataset import BagDataset
from milbench.training.feed import Diverged, Feed
from milbench.training.schedule import learning_rate
from milbench.training.step import Stepper


@dataclass
class History:
    curves: list[dict[str, float]] = field(default_factory=list)  # one entry per epoch
    best_epoch: int = 0  # counted from 1


def train(
    model: Aggregator,
    task: Task,
    recipe: Recipe,
    training: tuple[BagDataset, Sequence[Outcome]],
    validation: tuple[BagDataset, Sequence[Outcome]],
    seed: int,
    select_by: str | None = None,
    on_epoch: Callable[[int], None] | None = None,
) -> History:
    """Leaves in `model` the weights of the epoch with the lowest validation loss, or the highest `select_by` metric."""
    feed, held_out = Feed(model, training[0], recipe.precision), Feed(model, validation[0], recipe.precision)
    targets = [task.target(outcome) for outcome in training[1]]
    stepper = Stepper(feed, targets, recipe)
    # Not torch's generator, so that all methods see the bags in the same order.
    rng = np.random.default_rng(seed)
    history, lowest = History(), math.inf
    best_weights: dict[str, Tensor] = {}
    for epoch in range(recipe.epochs):
        order = _epoch_order(training[1], recipe.balance, rng)
        curve = _train_epoch(stepper, order, epoch)
        logits = held_out.logits()
        losses = [task.target(outcome).loss(row) for outcome, row in zip(validation[1], logits, strict=True)]
        criterion = curve["val_loss"] = torch.stack(losses).mean().item()
        if select_by:
            curve[f"val_{select_by}"] = task.metrics(validation[1], task.predict(logits))[select_by]
            criterion = -curve[f"val_{select_by}"]
        history.curves.append(curve)
        if criterion < lowest or not best_weights:
            lowest, history.best_epoch = math.inf if math.isnan(criterion) else criterion, epoch + 1
            best_weights = {name: weight.clone() for name, weight in model.state_dict().items()}
        if on_epoch:
            on_epoch(epoch + 1)
        stale = epoch + 1 - history.best_epoch
        if recipe.patience and stale >= recipe.patience and epoch + 1 >= recipe.min_share * recipe.epochs:
            break
    model.load_state_dict(best_weights)
    return history


def _epoch_order(outcomes: Sequence[Outcome], balance: bool, rng: np.random.Generator) -> list[int]:
    if not balance:
        return rng.permutation(len(outcomes)).tolist()
    sizes = Counter(outcome.label for outcome in outcomes)
    chances = [1 / (len(sizes) * sizes[outcome.label]) for outcome in outcomes]
    return rng.choice(len(outcomes), len(outcomes), p=chances).tolist()


def _train_epoch(stepper: Stepper, order: list[int], epoch: int) -> dict[str, float]:
    recipe = stepper.recipe
    stepper.feed.model.train().start_epoch(epoch, recipe.epochs)
    batches = [order[start : start + recipe.accumulate] for start in range(0, len(order), recipe.accumulate)]
    for update, batch in enumerate(batches):
        rate = learning_rate(recipe, epoch, update, len(batches))
        stepper.update(batch, rate)
    means = {f"loss_{name}": total / len(order) for name, total in stepper.take_losses().items()}
    if not math.isfinite(train_loss := sum(means.values())):
        raise Diverged(f"the loss is {train_loss} in epoch {epoch + 1}; a lower train.lr or data.standardize may help")
    return {"lr": rate, "train_loss": train_loss, **means}
