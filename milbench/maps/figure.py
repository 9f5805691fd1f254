"""Lays a slide's panels out: one aggregator's in rows of three, or several aggregators' side by side."""

import textwrap
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from milbench.errors import InputError
from milbench.inference.patch_scores import PatchScores
from milbench.maps.footprints import Footprints
from milbench.maps.panels import Panels
from milbench.maps.slide_image import SlideImage

FORMATS = (".png", ".pdf", ".svg")
VIEWS = ("all", "scores", "clusters")
MAPS = ("tissue", "scores", "clusters")
COLUMN, MAP_WIDTH, DETAIL_HEIGHT, ROW_TITLE, TEXT_LINE, PAD = 4.3, 3.5, 2.0, 0.55, 0.18, 0.08  # inches
LETTERS_PER_INCH = 12
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a dollar sign in an id is a dollar sign
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "pdf.fonttype": 42,
}
Painter = Callable[[Axes], None]


def draw_figure(
    title: str,
    notes: str,
    results: Sequence[PatchScores],
    footprints: Footprints,
    image: SlideImage | None,
    ranks: bool,
    show: str,
) -> Figure:
    panels = Panels(footprints, image, ranks)
    painters = [_painters(panels, result, show, alone=len(results) == 1) for result in results]
    grid = _arranged(painters)
    map_height = MAP_WIDTH * float(np.clip(panels.height / panels.width, 0.45, 1.3))
    heights = [map_height if row[0][1] in MAPS else DETAIL_HEIGHT for row in grid]
    width = COLUMN * len(grid[0])
    title, notes = _wrapped(title, width * 0.7), _wrapped(notes, width)
    headings = [
        (
            _wrapped(result.aggregator, room * 0.8),
            f"{_wrapped(result.verdict, room)}\n{_wrapped(result.provenance, room)}",
        )
        for result, room in zip(results, [width / len(results)] * len(results), strict=True)
    ]
    heading_height = TEXT_LINE * max(f"{name}\n{text}\n".count("\n") for name, text in headings)
    height = sum(heights) + ROW_TITLE * len(grid) + heading_height + TEXT_LINE * (f"{title}{notes}".count("\n") + 4)
    with rc_context(STYLE):
        figure = Figure((width, height), dpi=200, layout=ConstrainedLayoutEngine(w_pad=PAD, h_pad=PAD))
        figure.suptitle(title, x=PAD / width, ha="left", fontsize=13, fontweight="bold")
        figure.supxlabel(notes, x=PAD / width, ha="left", fontsize=8, color="0.35")
        cells = figure.add_gridspec(len(grid) + 1, len(grid[0]), height_ratios=[heading_height, *heights])
        for column, (name, text) in enumerate(headings):
            axes = figure.add_subplot(cells[0, column])
            _head(axes, name, text, results[column].held_out, PAD / width if len(results) == 1 else None)
        for row, places in enumerate(grid, 1):
            for column, (owner, kind) in enumerate(places):
                if kind in painters[owner]:
                    painters[owner][kind](figure.add_subplot(cells[row, column], label=f"{kind} {owner}"))
    return figure


def save_figure(figure: Figure, path: Path, suffix: str) -> None:
    with rc_context(STYLE):
        figure.savefig(path, format=suffix.lower().lstrip("."))


def _head(axes: Axes, name: str, text: str, held_out: bool, left: float | None) -> None:
    """Centred on its column or, from `left` in the figure, in line with the title."""
    place: Any = "axes fraction" if left is None else ("figure fraction", "axes fraction")
    style: dict[str, Any] = {"ha": "center" if left is None else "left", "va": "top", "in_layout": False}
    axes.set_axis_off()
    shown = axes.annotate(name, (left or 0.5, 1), xycoords=place, fontsize=11, fontweight="bold", **style)
    colour = "0.2" if held_out else "#B03A00"
    axes.annotate(text, (0 if left else 0.5, 0), (0, -3), shown, "offset points", color=colour, **style)


def _painters(panels: Panels, result: PatchScores, show: str, alone: bool) -> dict[str, Painter]:
    kinds: dict[str, Painter] = {"tissue": panels.tissue} if panels.image and alone else {}
    if show != "all" and (result.scores if show == "scores" else result.assignments) is None:
        raise InputError(f"{result.aggregator} has no {show} to show.")
    if result.scores is not None and show != "clusters":
        kinds["scores"] = partial(panels.scores, scores=result.scores)
        if panels.image:
            kinds["highest"] = partial(panels.highest, scores=result.scores)
    if result.assignments is not None and show != "scores":
        kinds["clusters"] = partial(panels.clusters, assignments=result.assignments)
        kinds["shares"] = partial(panels.shares, assignments=result.assignments)
        if panels.image:
            kinds["examples"] = partial(panels.examples, assignments=result.assignments)
    return kinds


def _arranged(painters: list[dict[str, Painter]]) -> list[list[tuple[int, str]]]:
    """Row by row, whose panel and which."""
    if len(painters) == 1:
        # Six panels put each set of example patches below its map.
        kinds = [kind for kind in (*MAPS, "shares", "highest", "examples") if kind in painters[0]]
        across = 2 if len(kinds) == 4 else 3
        return [[(0, kind) for kind in kinds[start : start + across]] for start in range(0, len(kinds), across)]
    order = ("scores", "highest", "clusters", "shares", "examples")
    return [[(owner, kind) for owner in range(len(painters))] for kind in order if any(kind in own for own in painters)]


def _wrapped(text: str, inches: float) -> str:
    return textwrap.fill(text, int(inches * LETTERS_PER_INCH))
