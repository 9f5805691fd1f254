"""The figures' common look and layout. Sizes are in inches: a layout engine would draw every figure twice."""

import math
import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator, NullLocator

from milbench.reporting.escaping import one_line

FONT_SIZE, LINE = 8, 0.175
STYLE: dict[Any, Any] = {
    "font.size": FONT_SIZE,
    "axes.titlesize": FONT_SIZE,
    "axes.titley": 1.0,
    "axes.titlepad": 5,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "lines.linewidth": 1.3,
    "lines.markersize": 4.5,
    "legend.frameon": False,
    "text.parse_math": False,  # users' text stays text
    "pdf.fonttype": 42,  # publishers refuse Type 3
}
GUIDE: dict[str, Any] = {"color": "0.6", "linewidth": 0.7, "linestyle": ":", "zorder": 0}
# Okabe and Ito's colours without their yellow, and Tol's wine. Markers and dashes tell apart rows beyond the eighth.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#882255", "#333333")
MARKERS, DASHES = "osD^vPX", ("-", "--", "-.", ":")
USUAL = ["abmil", "mean", "clam_sb", "ptcmil", "max", "dsmil", "transmil", "panther"]
USUAL += ["dtfd", "ilra", "clam_mb", "wikg", "mambamil", "dgrmil", "rrtmil", "acmil"]

Palette = dict[str, dict[str, Any]]


class Plot(NamedTuple):
    figure: Figure
    heading: str
    caption: str


def palette_of(labels: Iterable[str]) -> Palette:
    """The usual methods look the same in every run. Any other row takes a free look, in the least used colour."""
    labels = list(dict.fromkeys(labels))
    looks = {label: USUAL.index(label) for label in labels if label in USUAL}
    for label in labels:
        if label not in looks:
            colours = Counter(look % len(COLOURS) for look in looks.values())
            free = set(range(len(looks) + len(COLOURS))) - set(looks.values())
            looks[label] = min(free, key=lambda look: (colours[look % len(COLOURS)], look))
    return {
        label: {
            "color": COLOURS[looks[label] % len(COLOURS)],
            "marker": MARKERS[looks[label] % len(MARKERS)],
            "linestyle": DASHES[looks[label] // len(COLOURS) % len(DASHES)],
        }
        for label in labels
    }


def restyled(style: dict[str, Any], **changes: Any) -> dict[str, Any]:
    return style | changes


def clipped(text: str, limit: int = 48) -> str:
    """Cut in the middle, since rows of a sweep differ at the end."""
    text = one_line(text)
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[1 - limit // 2 :]}"


def width_of(texts: Iterable[str]) -> float:
    font = FontProperties(size=FONT_SIZE)
    return max(text_to_path.get_text_width_height_descent(text, font, False)[0] for text in texts) / 72


def panels(
    titles: Sequence[str],
    size: tuple[float, float],
    labels: tuple[str, str] = ("", ""),
    *,
    subtitles: Sequence[str] = (),
    columns: int = 4,
    left: float = 0.55,
    right: float = 0.15,
    bottom: float = 0.45,
    gap: tuple[float, float] = (0.18, 0),
) -> tuple[Figure, list[Axes]]:
    """A grid of panels of `size`, with ticks and `labels` on the outer ones: the caller gives all the same limits."""
    wrapped = [textwrap.wrap(clipped(title), int(size[0] * 15)) for title in titles]
    for lines, subtitle in zip(wrapped, subtitles, strict=False):
        lines.append(subtitle)
    rows = math.ceil(len(titles) / columns)
    columns = math.ceil(len(titles) / rows)
    pitch = size[1] + gap[1] + 0.16 + 0.14 * max(map(len, wrapped))
    whole = (left + columns * (size[0] + gap[0]) - gap[0] + right, bottom + rows * pitch - gap[1])
    figure, made = Figure(whole), []
    for position, title in enumerate(wrapped):
        row, column = divmod(position, columns)
        x, y = left + column * (size[0] + gap[0]), bottom + (rows - 1 - row) * pitch
        axes = figure.add_axes((x / whole[0], y / whole[1], size[0] / whole[0], size[1] / whole[1]))
        axes.set_title("\n".join(title))
        lowest, first = position + columns >= len(titles), column == 0
        for axis, label, length, outer in zip((axes.xaxis, axes.yaxis), labels, size, (lowest, first), strict=True):
            axis.set_major_locator(
                MaxNLocator(max(4, int(2.7 * length)), steps=[1, 2, 5, 10]) if outer else NullLocator()
            )
            axis.set_label_text(label * outer)
        made.append(axes)
    return figure, made


def add_legend(figure: Figure, entries: Sequence[tuple[Artist, str]]) -> None:
    """Widens the figure to hold it on the right, and heightens it if need be."""
    texts = [clipped(text, 64) for _, text in entries]
    width, height = figure.get_size_inches()
    wider, higher = width + width_of(texts) + 0.6, max(height, LINE * len(texts) + 0.2)
    for axes in figure.axes:
        x, y, w, h = axes.get_position().bounds
        lift = (higher - height) / 2
        axes.set_position((x * width / wider, (y * height + lift) / higher, w * width / wider, h * height / higher))
    figure.set_size_inches(wider, higher)
    handles = [handle for handle, _ in entries]
    legend = figure.legend(handles, ["-"] * len(texts), loc="center left", bbox_to_anchor=(width / wider - 0.01, 0.53))
    # Given directly, a label that starts with an underscore would be left out.
    for shown, text in zip(legend.get_texts(), texts, strict=True):
        shown.set_text(text)
