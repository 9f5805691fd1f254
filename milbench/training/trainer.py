"""One loop for every method and task. It is never given the test part."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field

import numpy as np
import torch
from torch import Tensor

from milbench.core import Aggregator, Outcome, Recipe, Task
from milbench.data.dataset import BagDataset
from milbench.training.checkpoint import Checkpoint
from milbench.training.feed import Diverged, Feed
from milbench.training.schedule import learning_rate
from milbench.training.step import Stepper


@dataclass
class History:
    curves: list[dict[str, float]] = field(default_factory=list)  # one entry per epoch
    best_epoch: int = 0  # counted from 1
    lowest: float = math.inf  # what that epoch was chosen by


def train(
    model: Aggregator,
    task: Task,
    recipe: Recipe,
    training: tuple[BagDataset, Sequence[Outcome]],
    validation: tuple[BagDataset, Sequence[Outcome]] | None,
    seed: int,
    select_by: str | None = None,
    on_epoch: Callable[[int], None] | None = None,
    checkpoint: Checkpoint | None = None,
) -> History:
    """Leaves in `model` the epoch of lowest validation loss, or highest `select_by`; without validation, the last."""
    targets = [task.target(outcome) for outcome in training[1]]
    stepper = Stepper(Feed(model, training[0], recipe.precision), targets, recipe)
    held_out = Feed(model, validation[0], recipe.precision) if validation else None
    history = History()
    best_weights: dict[str, Tensor] = {}
    if checkpoint and (saved := checkpoint.restore()):
        model.load_state_dict(saved["model"])
        stepper.optimizer.load_state_dict(saved["optimizer"])
        history, best_weights = History(**saved["history"]), saved["best"]
    while not _is_over(history, recipe):
        epoch = len(history.curves)
        # Not torch's generator, so that all methods see the bags in the same order.
        order = _epoch_order(training[1], recipe.balance, np.random.default_rng([seed, epoch]))
        curve = _train_epoch(stepper, order, epoch)
        criterion = -float(epoch)
        if held_out and validation:
            curve |= _validate(held_out.logits(), validation[1], task, select_by)
            criterion = -curve[f"val_{select_by}"] if select_by else curve["val_loss"]
        history.curves.append(curve)
        if criterion < history.lowest or not best_weights:
            history.lowest, history.best_epoch = math.inf if math.isnan(criterion) else criterion, epoch + 1
            best_weights = {name: weight.clone() for name, weight in model.state_dict().items()}
        if checkpoint and checkpoint.due():
            states = {"model": model.state_dict(), "optimizer": stepper.optimizer.state_dict()}
            checkpoint.save(states | {"history": asdict(history), "best": best_weights})
        if on_epoch:
            on_epoch(epoch + 1)
    model.load_state_dict(best_weights)
    return history


def _is_over(history: History, recipe: Recipe) -> bool:
    epochs = len(history.curves)
    stale = recipe.patience is not None and epochs - history.best_epoch >= recipe.patience
    return epochs >= recipe.epochs or (stale and epochs >= recipe.min_share * recipe.epochs)


def _validate(logits: Tensor, outcomes: Sequence[Outcome], task: Task, metric: str | None) -> dict[str, float]:
    losses = [task.target(outcome).loss(row) for outcome, row in zip(outcomes, logits, strict=True)]
    scores = {"val_loss": torch.stack(losses).mean().item()}
    return scores | ({f"val_{metric}": task.metrics(outcomes, task.predict(logits))[metric]} if metric else {})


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
