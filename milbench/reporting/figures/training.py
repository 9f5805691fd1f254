"""Figures of how the models trained, and at what cost."""

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from milbench.reporting.comparison import column_title
from milbench.reporting.figures.canvas import GUIDE, Palette, Plot, add_legend, panels, restyled
from milbench.reporting.formats import short
from milbench.reporting.predictions import Array
from milbench.reporting.usage import cluster_use, cost
from milbench.reporting.view import View


def _joined(curves: list[list[float | None]]) -> tuple[Array, Array]:
    """As one broken line, which is far quicker to draw than many."""
    epochs = np.concatenate([np.append(np.arange(len(curve)) + 1, np.nan) for curve in curves])
    return epochs, np.array([value for curve in curves for value in [*curve, None]], float)


def learning(view: View, palette: Palette) -> Plot | None:
    if view.cohort:
        return None
    shown = view.shown
    figure, grid = panels(list(shown), (1.3, 1.15), ("Epoch", "Loss"), gap=(0.42, 0.15))
    validated = False
    for axes, (label, trials) in zip(grid, shown.items(), strict=True):
        records = [trial.record for trial in trials]
        for key, colour in (("train_loss", "0.7"), ("val_loss", palette[label]["color"])):
            curves = [[epoch.get(key) for epoch in record["curves"]] for record in records]
            axes.plot(*_joined(curves), color=colour, linewidth=0.8, marker="." * (len(curves[0]) == 1))
        kept = np.array([(r["best_epoch"], r["curves"][r["best_epoch"] - 1].get("val_loss")) for r in records], float)
        validated |= bool(np.isfinite(kept[:, 1]).any())
        axes.plot(*kept.T, "o", color="k", markersize=2.2)
        # Recipes and losses differ between methods, so each panel has its own scales.
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    caption = "One line for each trial. Grey is the training loss, with any auxiliary terms."
    caption += " Colour is the task's loss on the validation part, and a dot is the epoch that was kept." * validated
    return Plot(figure, "Learning curves", caption)


def costs(view: View, palette: Palette) -> Plot | None:
    if view.cohort:
        return None
    column, shown = view.columns[0], view.shown
    scores = {label: view.rows[label].scores[column] for label in shown if view.rows[label].scores[column].defined}
    figure, grid = panels(
        [""] * 3, (1.6, max(1.9, 0.14 * len(scores))), ("", column_title(column)), left=0.6, gap=(0.3, 0)
    )
    spent = np.array([cost(shown[label]) for label in scores]).clip(0.001)
    for axes, title, values in zip(grid, ("Seconds per trial", "Parameters", "Peak memory (MB)"), spent.T, strict=True):
        for value, (label, score) in zip(values, scores.items(), strict=True):
            heights = np.array([score.low, score.mean, score.high], float)
            axes.plot([value] * 3, heights, **restyled(palette[label], linestyle="-"), markevery=[1], linewidth=0.8)
        axes.set_xlabel(title)
        axes.margins(x=0.12)
        if (ratio := values.max() / values.min()) > 10:
            axes.set_xscale("log")
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if ratio < 100 else (1,), numticks=5))
            axes.xaxis.set_minor_locator(NullLocator())
        else:
            axes.set_xlim(0, 1.15 * values.max())
        axes.xaxis.set_major_formatter(lambda value, _: short(value))
    add_legend(figure, [(Line2D([], [], **restyled(palette[label], linestyle="")), label) for label in scores])
    caption = (
        "The mean score and its 95% interval against a trial's cost, which includes testing. Memory is that of the "
        "GPU's tensors or, on a CPU, of the whole process. A tuned row counts only its chosen candidates, and a "
        "few-shot row only its adaptation."
    )
    return Plot(figure, "Score against cost", caption)


def clusters(view: View, palette: Palette) -> Plot | None:
    uses = {label: use for label, trials in view.shown.items() if (use := cluster_use(trials))}
    if not uses:
        return None
    figure, grid = panels(list(uses), (1.5, 1.25), ("Cluster, largest first", "Share of a bag"), gap=(0.18, 0.15))
    for axes, (label, use) in zip(grid, uses.items(), strict=True):
        axes.bar(np.arange(use.clusters) + 1, use.shares, color=palette[label]["color"])
        axes.axhline(1 / use.clusters, **restyled(GUIDE, color="0.2", zorder=2))
        text = f"{use.per_bag:.1f} of {use.clusters} in use"
        axes.text(0.98, 0.97, text, transform=axes.transAxes, ha="right", va="top", size=7)
        axes.set(ylim=(0, 1), xticks=sorted({1, (use.clusters + 1) // 2, use.clusters}))
    caption = (
        "How a test bag's patches spread over the clusters, on average; the dotted line is even use. The number in "
        "use is the exponential of the shares' entropy, and a value near 1 is a collapse."
    )
    return Plot(figure, "Use of clusters", caption)
