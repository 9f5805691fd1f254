"""Every figure of a view, as PDF and PNG."""

import warnings
from io import BytesIO
from typing import NamedTuple

from matplotlib import style
from matplotlib.figure import Figure

from milbench.reporting.figures import classes, forest, survival, sweep, training
from milbench.reporting.figures.canvas import STYLE, palette_of
from milbench.reporting.view import MOST_ROWS, View

DPI = 200
DRAWINGS = {
    "differences": forest.differences,
    "sweep": sweep.sweep,
    "roc": classes.roc,
    "confusion": classes.confusion,
    "calibration": classes.calibration,
    "kaplan_meier": survival.survival,
    "learning": training.learning,
    "cost": training.costs,
    "clusters": training.clusters,
}


class Picture(NamedTuple):
    kind: str
    path: str  # without the extension
    heading: str
    caption: str
    inches: float  # wide
    png: bytes
    pdf: bytes


def draw(view: View, labels: list[str]) -> list[Picture]:
    """`labels`: all rows of the run, so that each keeps its colour in every view."""
    pictures, palette = [], palette_of(labels)
    with style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        for kind, drawing in DRAWINGS.items():
            if plot := drawing(view, palette):
                cut = len(view.rows) > MOST_ROWS and kind != "sweep"
                caption = plot.caption + f" Only the best {MOST_ROWS} of {len(view.rows)} rows are drawn." * cut
                path, width = f"figures/{kind}{view.suffix}", plot.figure.get_figwidth()
                files = _saved(plot.figure, "png"), _saved(plot.figure, "pdf")
                pictures.append(Picture(kind, path, plot.heading, caption, width, *files))
    return pictures


def _saved(figure: Figure, kind: str) -> bytes:
    content = BytesIO()
    figure.savefig(content, format=kind, dpi=DPI, metadata={"CreationDate": None} if kind == "pdf" else None)
    return content.getvalue()
