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
    labels = torch.cat([own, affinity.argmax(1)])
    # The one place where a step waits for a GPU.
    lengths = (labels == own[:, None]).sum(1).tolist()
    order = torch.cat([places for places in labels.argsort(stable=True).split(lengths) if len(places) > 1])
    members = (labels[order] == own[:, None]) & (order >= clusters)
    return Clusters(order, [length for length in lengths if length > 1], members)
