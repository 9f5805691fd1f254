"""How a clustering method spreads patches over its clusters, so that a collapse can be seen."""

import torch

from milbench.core import Aggregator
from milbench.data.dataset import BagDataset

MOST_BAGS = 32


@torch.no_grad()
def cluster_sizes(model: Aggregator, bags: BagDataset) -> list[list[int]]:
    """The patches in each cluster, for some evenly spaced bags. Empty for a method without clusters."""
    model.eval()
    sizes = []
    for index in range(0, len(bags), -(-len(bags) // MOST_BAGS)):
        if (assignments := model(bags[index]).assignments) is None:
            break
        sizes.append(assignments.argmax(1).bincount(minlength=assignments.shape[1]).tolist())
    return sizes
