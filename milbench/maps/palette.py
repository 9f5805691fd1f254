"""The colours of clusters, the same in figures and exports."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_rgba_array
from numpy.typing import NDArray

# Okabe and Ito's colour-blind-safe set, then colours from Paul Tol's that differ from it in lightness.
COLOURS = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#222222"),
    *("#332288", "#BBBBBB", "#882255", "#CCEEFF", "#666633", "#FFCCCC", "#225555", "#BBCC33"),
)


def cluster_colours(clusters: int) -> NDArray[Any]:
    """[clusters, 3], from 0 to 1."""
    if clusters > len(COLOURS):
        return colormaps["viridis"](np.linspace(0, 1, clusters))[:, :3]
    return to_rgba_array(COLOURS[:clusters])[:, :3]
