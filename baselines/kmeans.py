"""k-means centres of the patches of many bags."""

from collections.abc import Sequence

import torch
from torch import Tensor

from milbench import Bag

STARTS = 5
ITERATIONS = 50


def sample_patches(bags: Sequence[Bag], width: int, total: int) -> Tensor:
    """An equal share of `total` (rounded up) at random from each bag, or all that it has. Reads each once."""
    if not len(bags):
        raise ValueError("k-means needs at least one training bag")
    share = -(-total // len(bags))
    # Joining pieces would need the memory twice; rows that stay unwritten take none.
    pool = torch.empty(share * len(bags), width, dtype=torch.float32, device="cpu")
    filled = 0
    for bag in bags:
        chosen = bag.features.detach()[torch.randperm(len(bag.features))[:share]]
        pool[filled : filled + len(chosen)] = chosen
        filled += len(chosen)
    return pool[:filled]


def kmeans(pool: Tensor, clusters: int) -> Tensor:
    """Centres [clusters, width], seeded by torch's generator. Uses `pool` as scratch space."""
    if len(pool) <= clusters:
        return pool[torch.arange(clusters) % len(pool)]

    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    seed = int(torch.randint(2**31, ()))
    # Any other `tol` makes scikit-learn copy the pool to find its variance.
    search = KMeans(clusters, init="random", n_init=STARTS, max_iter=ITERATIONS, tol=0, copy_x=False, random_state=seed)
    # Threads add up their partial sums in the order in which they finish, which no seed fixes.
    with threadpool_limits(1):
        return torch.from_numpy(search.fit(pool.numpy()).cluster_centers_)
