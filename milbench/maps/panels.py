"""Each kind of panel of a slide's figure."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import NDArray

from milbench.maps.footprints import Footprints
from milbench.maps.palette import cluster_colours
from milbench.maps.raster import Raster
from milbench.maps.slide_image import SlideImage

MARGIN = 0.03
OPACITY = 0.65  # of a map on the tissue
TISSUE_PIXELS, EXAMPLE_PIXELS, FRAME_PIXELS = 1200, 160, 8
EXAMPLE_ROWS, TOP_COLUMNS, MOST_EXAMPLE_CLUSTERS = 3, 5, 8
MOST_NUMBERED_BARS = 16
CLIPPED = 0.005  # at each end of the colour scale, so that one outlier cannot wash out the rest


class Panels:
    def __init__(self, footprints: Footprints, image: SlideImage | None, ranks: bool) -> None:
        self.footprints, self.image, self.ranks = footprints, image, ranks
        self.raster = Raster(footprints)
        left, right, bottom, top = self.raster.extent
        margin = MARGIN * max(right - left, bottom - top)
        self.view = (left - margin, right + margin, bottom + 3 * margin, top - margin)  # with room for the scale
        self.width, self.height = right - left + 2 * margin, bottom - top + 4 * margin
        self.backdrop = (
            image.region(left - margin, top - margin, self.width, self.height, TISSUE_PIXELS) if image else None
        )

    def tissue(self, axes: Axes) -> None:
        self._map(axes, "Tissue", None)

    def scores(self, axes: Axes, scores: NDArray[Any]) -> None:
        values = 100 * pd.Series(scores).rank(pct=True).to_numpy() if self.ranks else scores.astype(np.float64)
        low, high = (0, 100) if self.ranks else np.quantile(values, [CLIPPED, 1 - CLIPPED])
        if low == high:
            low, high = (values.min(), values.max()) if np.ptp(values) else (low - 1, high + 1)
        scale = ScalarMappable(Normalize(low, high), "viridis")
        self._map(axes, "Patch scores", scale.to_rgba(self.raster.mean(values), bytes=True))
        place, ticks = axes.inset_axes((1.02, 0.15, 0.035, 0.7)), MaxNLocator(6, steps=[1, 2, 5, 10])
        bar = axes.figure.colorbar(scale, place, ticks=ticks, extend="neither" if self.ranks else "both")
        bar.set_label("percentile in this slide" if self.ranks else "score")
        bar.outline.set_visible(False)

    def clusters(self, axes: Axes, assignments: NDArray[Any]) -> None:
        colours = np.insert(cluster_colours(assignments.shape[1]), 3, 1, axis=1)
        with_blank = np.rint(255 * np.vstack([colours, np.zeros(4)])).astype(np.uint8)
        self._map(axes, "Clusters", with_blank[self.raster.strongest(assignments)])

    def shares(self, axes: Axes, assignments: NDArray[Any]) -> None:
        sizes = _sizes(assignments)
        numbers, shares = np.arange(1, len(sizes) + 1), sizes / sizes.sum()
        bars = axes.bar(numbers, shares, color=cluster_colours(len(sizes)))
        if len(sizes) <= MOST_NUMBERED_BARS:
            labels = ["<1" if 0 < share < 0.005 else f"{100 * share:.0f}" for share in shares]
            axes.bar_label(bars, labels, padding=2, fontsize="small")
            axes.set_xticks(numbers)
            axes.tick_params("x", labelsize="small")
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.set(title="Share of patches", xlabel="cluster", ymargin=0.12)
        axes.spines[["top", "right"]].set_visible(False)

    def highest(self, axes: Axes, scores: NDArray[Any]) -> None:
        best = np.argsort(-scores, kind="stable")[: EXAMPLE_ROWS * TOP_COLUMNS]
        columns = [best[column::TOP_COLUMNS] for column in range(min(TOP_COLUMNS, len(best)))]
        self._mosaic(axes, "Highest scores, row by row", columns, np.ones((len(columns), 3)))

    def examples(self, axes: Axes, assignments: NDArray[Any]) -> None:
        sizes, winners = _sizes(assignments), assignments.argmax(1)
        shown = np.sort(np.argsort(-sizes, kind="stable")[: min(MOST_EXAMPLE_CLUSTERS, np.count_nonzero(sizes))])
        members = [np.flatnonzero(winners == cluster) for cluster in shown]
        columns = [
            patches[np.argsort(-assignments[patches, cluster], kind="stable")[:EXAMPLE_ROWS]]
            for cluster, patches in zip(shown, members, strict=True)
        ]
        which = "each cluster" if len(shown) == np.count_nonzero(sizes) else "the largest clusters"
        self._mosaic(axes, f"Surest patches of {which}", columns, cluster_colours(len(sizes))[shown])
        axes.set_xticks(np.arange(len(shown)) + 0.5, [str(cluster + 1) for cluster in shown])
        axes.tick_params(length=0)

    def _mosaic(self, axes: Axes, title: str, columns: list[NDArray[Any]], frames: NDArray[Any]) -> None:
        assert self.image
        side, rows = self.footprints.side, max(map(len, columns))
        step = EXAMPLE_PIXELS + 2 * FRAME_PIXELS
        mosaic = np.full((rows, step, len(columns), step, 3), 255, np.uint8)
        inside = slice(FRAME_PIXELS, -FRAME_PIXELS)
        for column, patches in enumerate(columns):
            for row, (x, y) in enumerate(self.footprints.corners[patches]):
                mosaic[row, :, column] = np.rint(255 * frames[column])
                mosaic[row, inside, column, inside] = self.image.region(x, y, side, side, EXAMPLE_PIXELS)
        axes.imshow(mosaic.reshape(rows * step, -1, 3), extent=(0, len(columns), rows, 0))
        axes.set(title=title, xticks=[], yticks=[], frame_on=False, anchor="N")

    def _map(self, axes: Axes, title: str, colours: NDArray[Any] | None) -> None:
        if self.backdrop is not None and colours is None:
            axes.imshow(self.backdrop, extent=self.view)
        elif self.backdrop is not None:  # in grey, or the stain would tint the map's colours
            axes.imshow(self.backdrop.mean(2, np.float32), "gray", vmin=0, vmax=255, extent=self.view)
        if colours is not None:
            opacity = None if self.backdrop is None else OPACITY
            axes.imshow(colours, extent=self.raster.extent, interpolation="nearest", alpha=opacity)
        axes.set(title=title, xlim=self.view[:2], ylim=self.view[2:], xticks=[], yticks=[], frame_on=False, anchor="N")
        self._scale_bar(axes)

    def _scale_bar(self, axes: Axes) -> None:
        mpp = self.footprints.mpp
        room = self.width * (mpp or 1) / 4
        power = 10 ** math.floor(math.log10(room))
        length = max(step * power for step in (1, 2, 5) if step * power <= room * (1 + 1e-9))
        unit = "µm" if mpp else self.footprints.unit
        text = f"{length / 1000:g} mm" if unit == "µm" and length >= 1000 else f"{length:,g} {unit}"
        left, y = self.raster.extent[0], (self.view[2] + self.raster.extent[2]) / 2
        right = left + length / (mpp or 1)
        axes.plot([left, right], [y, y], color="black", linewidth=2, solid_capstyle="butt")
        axes.annotate(text, (right, y), (4, 0), textcoords="offset points", va="center", fontsize="small")


def _sizes(assignments: NDArray[Any]) -> NDArray[Any]:
    return np.bincount(assignments.argmax(1), minlength=assignments.shape[1])
