"""The base class of every method, and the decorator that names one."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar

from torch import Tensor, nn

from milbench.core.bag import Bag, Output
from milbench.core.recipe import Recipe
from milbench.core.task import Target, Task


class Aggregator(nn.Module):
    """Turns a bag into logits. Only `__init__(in_dim, task, **settings)` and `forward` are required.

    `forward` never sees a label, and in evaluation mode it must change no state.
    """

    paper: ClassVar[str] = ""
    defined_at: ClassVar[float]  # a file edited since then no longer holds the code that runs
    # True if the method singles out a class by its position, so that users must state the order.
    needs_class_order: bool = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.defined_at = time.time()

    def forward(self, bag: Bag) -> Output:
        raise NotImplementedError

    def loss(self, output: Output, target: Target) -> dict[str, Tensor]:
        """Named terms, already weighted. The trainer sums them and logs each."""
        return {"task": target.loss(output.logits)}

    def recipe(self, task: Task) -> Recipe:
        return Recipe()

    def prepare(self, training_bags: Sequence[Bag]) -> None:
        """Called once before training, to fit whatever needs no gradient."""

    def start_epoch(self, epoch: int, epochs: int) -> None:
        """Called before each training epoch, counted from 0."""

    def clip_groups(self) -> Iterable[Iterable[nn.Parameter]]:
        """The sets of parameters whose gradients `Recipe.clip` limits, each on its own."""
        return [self.parameters()]

    def encode(self, bag: Bag) -> Tensor | None:
        """A frozen first stage. If there is one, the trainer runs it once per bag and trains `classify`."""
        return None

    @classmethod
    def has_frozen_stage(cls) -> bool:
        return cls.encode is not Aggregator.encode

    def classify(self, encoded: Tensor) -> Output:
        """The rest of `forward`: after `encode` or, without that, after `Output.embedding`."""
        return Output(self._linear_classifier()(encoded))

    def adapt(self, task: Task) -> list[nn.Parameter]:
        """Renews what depends on the classes, and returns the parameters that few-shot training may move."""
        old = self._linear_classifier()
        fresh = nn.Linear(old.in_features, task.out_dim, bias=old.bias is not None).to(old.weight)
        self.add_module("classifier", fresh)
        return list(fresh.parameters())

    def _linear_classifier(self) -> nn.Linear:
        classifier = getattr(self, "classifier", None)
        if not isinstance(classifier, nn.Linear):
            raise NotImplementedError(f"{type(self).__name__} needs a linear `classifier` or its own `adapt`.")
        return classifier


# By name, then by where the class is defined: running a definition again replaces it, a namesake does not.
REGISTERED: dict[str, dict[tuple[str, str], type[Aggregator]]] = {}


def register[Class: type[Aggregator]](name: str, paper: str = "") -> Callable[[Class], Class]:
    """Makes an aggregator available under `name` in benchmark files and `milbench.create`."""
    if not isinstance(name, str):
        raise TypeError('register needs a name, as in @register("my_pool").')

    def decorate(cls: Class) -> Class:
        if not issubclass(cls, Aggregator):
            raise TypeError(f"{cls.__name__} must be a subclass of milbench.Aggregator.")
        cls.paper = paper or vars(cls).get("paper", "")
        REGISTERED.setdefault(name, {})[cls.__module__, cls.__qualname__] = cls
        return cls

    return decorate
