"""Values per patch to a picture of bounded size, in time that does not grow with the patches' area."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from milbench.maps.footprints import Footprints

LONGEST_SIDE = 1200
MOST_CELLS_PER_PATCH = 16  # along a side


class Raster:
    def __init__(self, footprints: Footprints) -> None:
        origin = footprints.corners.min(0)
        offsets, side = footprints.corners - origin, footprints.side
        fitting = LONGEST_SIDE * side / (offsets.max() + side)
        # A whole number of cells to a patch keeps a regular grid regular.
        cell = side / (min(int(fitting), MOST_CELLS_PER_PATCH) or fitting)
        starts = np.rint(offsets / cell).astype(np.int64)
        ends = np.maximum(np.rint((offsets + side) / cell).astype(np.int64), starts + 1)
        width, height = ends.max(0)
        self.shape = (int(height), int(width))
        # Left, right, bottom and top, as matplotlib takes them: y grows downwards.
        self.extent = (origin[0], origin[0] + width * cell, origin[1] + height * cell, origin[1])
        self._corners = np.concatenate(
            [y[:, 1] * (width + 1) + x[:, 0] for y in (starts, ends) for x in (starts, ends)]
        )
        self.cover = self._sum(np.ones(len(starts)))

    def mean(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """[rows, columns]: the mean over the patches that cover each cell, and NaN where none does."""
        return np.divide(self._sum(values), self.cover, out=np.full(self.shape, np.nan), where=self.cover > 0)

    def strongest(self, assignments: NDArray[Any]) -> NDArray[np.int64]:
        """[rows, columns]: the cluster of highest mean assignment, and -1 where there is no patch."""
        best, winners = np.full(self.shape, -np.inf), np.full(self.shape, -1)
        for cluster, column in enumerate(assignments.T):
            total = self._sum(column)
            # The margin is above the sums' rounding, so that a tie goes to the first cluster, as in argmax.
            ahead = total > best + 1e-11
            np.copyto(winners, cluster, where=ahead)
            np.copyto(best, total, where=ahead)
        return np.where(self.cover > 0, winners, -1)

    def _sum(self, values: NDArray[Any]) -> NDArray[Any]:
        """Marks each square's four corners, and lets two running sums fill it."""
        height, width = self.shape
        marks = np.bincount(
            self._corners, np.concatenate([values, -values, -values, values]), (height + 1) * (width + 1)
        )
        grid = marks.reshape(height + 1, width + 1)
        return grid.cumsum(0, out=grid).cumsum(1, out=grid)[:-1, :-1]
