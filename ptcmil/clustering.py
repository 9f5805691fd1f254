"""Patches to clusters, by projection on the prompts."""

from typing import NamedTuple

import torch
from torch import Tensor


class Clusters(NamedTuple):
    """A bag's tokens [prompts; patches], regrouped so that each cluster is a prompt followed by its patches."""

    order: Tensor  # the token at each place; empty clusters are left out
    lengths: list[int]  # of each cluster in use, with its prompt
    members: Tensor  # [clusters, places]: True where the place holds a patch of that cluster


@torch.no_grad()
def affinities(patches: Tensor, prompts: Tensor, over_patches: bool) -> Tensor:
    """Log-weights [patches, clusters]. A softmax over the patches gives every cluster the same mass."""
    projections = prompts @ patches.T
    return (projections.log_softmax(1) if over_patches else projections).T


def group(affinity: Tensor) -> Clusters:
    clusters = affinity.shape[1]
    own = torch.arange(clusters, device=affinity.device)
    labels, order = torch.cat([own, affinity.argmax(1)]).sort(stable=True)
    lengths = labels.bincount(minlength=clusters)
    in_use = (lengths > 1)[labels]
    labels, order = labels[in_use], order[in_use]
    members = (labels == own[:, None]) & (order >= clusters)
    return Clusters(order, [length for length in lengths.tolist() if length > 1], members)
