"""One loop for every method and task. It is never given the test part."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from milbench.core import Aggregator, Outcome, Output, Recipe, Target, Task
from milbench.data.dataset import BagDataset
from milbench.training.optimizers import make_optimizer
from milbench.training.schedule import learning_rate


class Diverged(ArithmeticError):
    """The loss or a prediction is no longer a finite number."""


@dataclass
class History:
    curves: list[dict[str, float]] = field(default_factory=list)  # one entry per epoch
    best_epoch: int = 0  # counted from 1


class Feed:
    """Runs a model on a dataset's bags in the trial's precision. A frozen first stage runs once per bag."""

    def __init__(self, model: Aggregator, bags: BagDataset, precision: str) -> None:
        self.model, self.device = model, bags.device
        self.encoded = self._encode(model, bags)
        # What follows a frozen stage is too small to gain from bfloat16.
        self.mixed = precision == "bfloat16" and not self.encoded
        self.bags = replace(bags, dtype=torch.bfloat16) if self.mixed else bags

    @staticmethod
    @torch.no_grad()
    def _encode(model: Aggregator, bags: BagDataset) -> list[Tensor]:
        model.eval()
        encoded = []
        for bag in bags:
            if (embedding := model.encode(bag)) is None:
                break
            encoded.append(embedding)
        return encoded

    def __len__(self) -> int:
        return len(self.bags)

    def precision(self) -> torch.autocast:
        return torch.autocast(self.device, torch.bfloat16, enabled=self.mixed)

    def forward(self, index: int) -> Output:
        return self.model.classify(self.encoded[index]) if self.encoded else self.model(self.bags[index])

    @torch.no_grad()
    def logits(self) -> Tensor:
        """[bags, out_dim] in evaluation mode, as float64 on the CPU."""
        self.model.eval()
        with self.precision():
            logits = torch.stack([self.forward(index).logits for index in range(len(self))]).cpu().double()
        if not logits.isfinite().all():
            raise Diverged("the model's logits are not finite; a lower train.lr or data.standardize may help")
        return logits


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
    model.prepare(training[0])
    feed, held_out = Feed(model, training[0], recipe.precision), Feed(model, validation[0], recipe.precision)
    targets = [task.target(outcome) for outcome in training[1]]
    optimizer = make_optimizer(model, recipe)
    # Not torch's generator, so that all methods see the bags in the same order.
    rng = np.random.default_rng(seed)
    history, lowest = History(), math.inf
    best_weights: dict[str, Tensor] = {}
    for epoch in range(recipe.epochs):
        order = _epoch_order(training[1], recipe.balance, rng)
        curve = _train_epoch(feed, targets, order, optimizer, recipe, epoch)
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


def _train_epoch(
    feed: Feed,
    targets: Sequence[Target],
    order: list[int],
    optimizer: torch.optim.Optimizer,
    recipe: Recipe,
    epoch: int,
) -> dict[str, float]:
    model = feed.model.train()
    model.start_epoch(epoch, recipe.epochs)
    batches = [order[start : start + recipe.accumulate] for start in range(0, len(order), recipe.accumulate)]
    # Summed on the device: reading a loss at every step would make a GPU wait.
    totals: dict[str, Tensor | float] = {}
    for update, batch in enumerate(batches):
        for index in batch:
            with feed.precision():
                terms = model.loss(feed.forward(index), targets[index])
            first, *others = terms.values()
            loss = sum(others, first)
            (loss / len(batch) if len(batch) > 1 else loss).backward()
            for name, term in terms.items():
                totals[name] = totals.get(name, 0.0) + term.detach().float()
        if recipe.clip:
            for parameters in model.clip_groups():
                torch.nn.utils.clip_grad_norm_(parameters, recipe.clip, foreach=True)
        rate = learning_rate(recipe, epoch, update, len(batches))
        for group in optimizer.param_groups:
            group["lr"] = rate
        optimizer.step()
        optimizer.zero_grad()
    means = {f"loss_{name}": float(total) / len(order) for name, total in totals.items()}
    if not math.isfinite(train_loss := sum(means.values())):
        raise Diverged(f"the loss is {train_loss} in epoch {epoch + 1}; a lower train.lr or data.standardize may help")
    return {"lr": rate, "train_loss": train_loss, **means}
