"""CLAM with an attention branch for each class."""

from torch import Tensor

from baselines.clam import CLAM, PAPER
from milbench import Task, register


@register("clam_mb", paper=PAPER)
class CLAMMultiBranch(CLAM):
    def branches(self, task: Task) -> int:
        return task.out_dim

    def read_out(self, pooled: Tensor) -> Tensor:
        # Each class sees only its own pooled vector.
        return (self.classifier.weight * pooled).sum(1) + self.classifier.bias
