"""Patch scores for methods that attend once for each output."""

from torch import Tensor

from milbench.core import Task


def branch_scores(scores: Tensor, logits: Tensor, task: Task) -> Tensor:
    """Scores [N, out_dim] to [N]: the predicted class's, or for survival the mean over the time bins."""
    if task.time_to_event:
        return scores.mean(1)
    return scores.index_select(1, logits.argmax(0, keepdim=True))[:, 0]
