"""One update of a model's weights."""

from collections.abc import Sequence

from torch import Tensor

from milbench.core import Recipe, Target
from milbench.training.feed import Feed
from milbench.training.heap import tidy_after
from milbench.training.optimizers import clip_gradients, make_optimizer


class Stepper:
    def __init__(self, feed: Feed, targets: Sequence[Target], recipe: Recipe) -> None:
        self.feed, self.targets, self.recipe = feed, targets, recipe
        self.optimizer = make_optimizer(feed.model, recipe)
        # Summed on the device: reading a loss at every step would make a GPU wait.
        self._losses: dict[str, Tensor | float] = {}

    def update(self, batch: Sequence[int], rate: float) -> None:
        """Averages the gradients of these bags, clips them and steps the optimiser."""
        feed, model = self.feed, self.feed.model
        for index in batch:
            with feed.precision():
                terms = model.loss(feed.forward(index), self.targets[index])
            first, *others = terms.values()
            loss = sum(others, first)
            (loss / len(batch) if len(batch) > 1 else loss).backward()
            for name, term in terms.items():
                self._losses[name] = self._losses.get(name, 0.0) + term.detach().float()
            tidy_after(0 if feed.encoded else feed.bags.patches(index))
        if self.recipe.clip:
            for parameters in model.clip_groups():
                clip_gradients(parameters, self.recipe.clip)
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        self.optimizer.step()
        self.optimizer.zero_grad()

    def take_losses(self) -> dict[str, float]:
        """Each term's sum since the last call."""
        losses, self._losses = self._losses, {}
        return {name: float(total) for name, total in losses.items()}
