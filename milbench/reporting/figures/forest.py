"""Paired differences from the reference."""

from milbench.reporting.comparison import METRIC_NAMES, split_column
from milbench.reporting.figures.canvas import GUIDE, Palette, Plot, clipped, panels, restyled, width_of
from milbench.reporting.formats import p_value
from milbench.reporting.view import View


def differences(view: View, palette: Palette) -> Plot | None:
    shown = view.shown
    found = {(d.metric, d.aggregator): d for d in view.differences if d.aggregator in shown}
    if not found:
        return None
    columns, labels = (list(dict.fromkeys(parts)) for parts in zip(*found, strict=True))
    columns, names, reference = columns[:2], [clipped(label) for label in labels], view.differences[0].reference
    titles = [METRIC_NAMES[split_column(column)[1]] for column in columns]
    size = (2.4, 0.23 * len(labels) + 0.2)
    sides = (f"Difference from “{clipped(reference, 28)}”", "")
    figure, grid = panels(titles, size, sides, left=width_of(names) + 0.2, right=0.7, gap=(0.8, 0))
    for axes, column in zip(grid, columns, strict=True):
        axes.axvline(0, **restyled(GUIDE, color="0.2", linestyle="-"))
        axes.text(1.25, 1, "p (Holm)", transform=axes.transAxes, ha="right", va="bottom", size=7, color="0.35")
        for position, label in enumerate(labels):
            if own := found.get((column, label)):
                style = restyled(palette[label], linestyle="-", markevery=[1], markersize=5.5)
                face, weight = (style["color"], "bold") if own.significant else ("white", "normal")
                axes.plot([own.low, own.difference, own.high], [position] * 3, markerfacecolor=face, **style)
                beside = axes.get_yaxis_transform()
                axes.text(
                    1.25,
                    position,
                    p_value(own.p_holm),
                    transform=beside,
                    ha="right",
                    va="center",
                    size=7,
                    weight=weight,
                )
        axes.set_ylim(len(labels) - 0.4, -0.6)
        axes.spines.left.set_visible(False)
    grid[0].set_yticks(range(len(labels)), names, size=8)
    grid[0].tick_params("y", length=0)
    caption = (
        f"Each method's score less that of the reference, “{reference}”, with its 95% interval. "
        "A filled marker is a difference that holds at the 5% level after Holm's correction; "
        "the intervals are not corrected. The table's marks correct for all pairs, and so are more cautious."
    )
    return Plot(figure, "Differences", caption)
