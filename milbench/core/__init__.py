"""The contract between aggregators, tasks and the trainer. It needs only torch."""

from milbench.core.aggregator import Aggregator, register
from milbench.core.bag import Bag, Output
from milbench.core.recipe import Recipe
from milbench.core.task import Outcome, Target, Task

__all__ = ["Aggregator", "Bag", "Outcome", "Output", "Recipe", "Target", "Task", "register"]
