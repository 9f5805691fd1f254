"""The network that mean and max pooling share."""

from torch import nn

from milbench import Aggregator, Recipe, Task
from milbench.nn import xavier_normal


class PatchClassifier(Aggregator):
    def __init__(self, in_dim: int, task: Task, embed_dim: int = 384) -> None:
        super().__init__()
        self.task = task
        self.embed = nn.Linear(in_dim, embed_dim)
        self.classifier = nn.Linear(embed_dim, task.out_dim)
        xavier_normal(self)

    def recipe(self, task: Task) -> Recipe:
        return Recipe(schedule="cosine", min_lr=5e-6, patience=10, min_share=0.1)

    def adapt(self, task: Task) -> list[nn.Parameter]:
        self.task = task
        return super().adapt(task)
