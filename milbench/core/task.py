"""What a task owns: the output width, the loss, predictions and metrics."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

from torch import Tensor


class Outcome(NamedTuple):
    """What is known of a sample. In survival, `label` is 1 for an observed event and 0 for a censoring."""

    label: int
    time: float = 0.0


@dataclass(frozen=True, slots=True)
class Target:
    """An outcome in the form that a loss needs. Plain numbers, so reading them never waits for a GPU."""

    task: Task
    label: int  # the class, or the time bin
    event: bool | None = None  # survival only

    def loss(self, logits: Tensor) -> Tensor:
        """The task loss of logits [..., out_dim], averaged over any leading axes."""
        return self.task.loss(logits.float() if logits.element_size() < 4 else logits, self)


class Task(ABC):
    name: ClassVar[str]
    headline: ClassVar[str]  # the metric that a comparison is usually ranked by
    time_to_event: ClassVar[bool] = False

    @property
    @abstractmethod
    def out_dim(self) -> int: ...

    def fit(self, training: Sequence[Outcome]) -> Self:
        """This task with whatever it learns from the training part."""
        return self

    @abstractmethod
    def target(self, outcome: Outcome) -> Target: ...

    @abstractmethod
    def loss(self, logits: Tensor, target: Target) -> Tensor: ...

    @abstractmethod
    def predict(self, logits: Tensor) -> Tensor:
        """Logits [..., out_dim] to class probabilities [..., classes] or a risk [..., 1]."""

    def evidence(self, patch_logits: Tensor, logits: Tensor) -> Tensor:
        """Each patch's probability of the class that the bag's logits predict, or its risk."""
        return self.predict(patch_logits)[:, self.predict(logits).argmax()]

    @abstractmethod
    def base_rate(self, outcomes: Sequence[Outcome]) -> list[float]:
        """The prediction for a sample known only to belong with these outcomes."""

    @abstractmethod
    def metrics(self, outcomes: Sequence[Outcome], predictions: Tensor) -> dict[str, float]:
        """Scores on a 0 to 1 scale; NaN where one is undefined."""

    @abstractmethod
    def columns(self, outcomes: Sequence[Outcome], predictions: Tensor) -> dict[str, list[Any]]:
        """Outcomes and predictions as the columns of predictions.csv."""

    @abstractmethod
    def label_names(self) -> Sequence[str]:
        """A name for each value of `Outcome.label`."""

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """The arguments that rebuild this task, as JSON values."""
