"""CLAM with one attention branch for all classes."""

from torch import Tensor

from baselines.clam import CLAM, PAPER
from milbench import Task, register


@register("clam_sb", paper=PAPER)
class CLAMSingleBranch(CLAM):
    def branches(self, task: Task) -> int:
        return 1

    def read_out(self, pooled: Tensor) -> Tensor:
        return self.classifier(pooled).squeeze(0)
