"""Figures of classification and grading."""

import numpy as np

from milbench.reporting.comparison import split_column
from milbench.reporting.figures.canvas import GUIDE, Palette, Plot, add_legend, clipped, panels, restyled, width_of
from milbench.reporting.formats import number
from milbench.reporting.predictions import Array, positive_classes
from milbench.reporting.trials import Tested
from milbench.reporting.view import View

FALSE_POSITIVE_RATES = np.linspace(0, 1, 501)
CALIBRATION_BINS = 10
MOST_NUMBERED_CLASSES = 8
UNIT = (-0.02, 1.02)


def roc_curve(positive: Array, scores: Array) -> Array:
    """The true positive rate at each of FALSE_POSITIVE_RATES."""
    thresholds = np.append(np.inf, np.unique(scores)[::-1])
    false, true = (
        1 - np.sort(own).searchsorted(thresholds) / len(own) for own in (scores[~positive], scores[positive])
    )
    return np.interp(FALSE_POSITIVE_RATES, false, true)


def roc(view: View, palette: Palette) -> Plot | None:
    column = next((column for column in view.columns if split_column(column)[1] == "auc"), None)
    if column is None:
        return None
    figure, (axes,) = panels([""], (2.9, 2.9), ("False positive rate", "True positive rate"))
    entries = []
    for label, trials in view.shown.items():
        parts = [trial.predictions for trial in trials if trial.record["metrics"]["auc"] is not None]
        positives = positive_classes(len(view.classes))
        if curves := [roc_curve(part.labels == k, part.outputs[:, k]) for part in parts for k in positives]:
            points = np.append(0, FALSE_POSITIVE_RATES), np.append(0, np.mean(curves, 0))
            (line,) = axes.plot(*points, **restyled(palette[label], marker=""))
            entries.append((line, f"{clipped(label)}: AUC {number(view.rows[label].scores[column].mean)}"))
    axes.plot(UNIT, UNIT, **GUIDE)
    axes.set(xlim=UNIT, ylim=UNIT)
    add_legend(figure, entries)
    target = f"for {view.classes[1]}" if len(view.classes) == 2 else "of each class against the rest"
    return Plot(figure, "ROC curves", f"The trials' own curves {target}, averaged at each false positive rate.")


def _pooled(trials: list[Tested]) -> tuple[Array, Array]:
    parts = [trial.predictions for trial in trials]
    return np.concatenate([part.labels for part in parts]), np.concatenate([part.outputs for part in parts])


def confusion_shares(trials: list[Tested]) -> Array:
    """[true, predicted], each row summing to 1; NaN for a class that was never tested."""
    labels, probabilities = _pooled(trials)
    counts = np.zeros((probabilities.shape[1],) * 2)
    np.add.at(counts, (labels, probabilities.argmax(1)), 1)
    return counts / np.where(counts.any(1), counts.sum(1), np.nan)[:, None]


def confusion(view: View, palette: Palette) -> Plot | None:
    if not view.classes:
        return None
    shown, names = view.shown, [clipped(name, 20) for name in view.classes]
    side, widest = float(np.clip(0.25 * len(names), 1.35, 3.5)), width_of(names)
    upright = widest * 7 / 8 > side / len(names)
    left, bottom = widest + 0.4, 0.4 + (widest if upright else 0.05)
    figure, grid = panels(list(shown), (side, side), ("Predicted", "True"), left=left, bottom=bottom)
    for axes, trials in zip(grid, shown.values(), strict=True):
        shares, edges = confusion_shares(trials), np.arange(len(names) + 1) - 0.5
        axes.pcolormesh(edges, edges, shares, cmap="Blues", vmin=0, vmax=1)
        axes.invert_yaxis()
        axes.spines[:].set_visible(False)
        for (true, predicted), share in np.ndenumerate(shares if len(names) <= MOST_NUMBERED_CLASSES else []):
            if share >= (0 if len(names) <= 3 else 0.005):
                text = f"{share:.0%}" if len(names) <= 3 else f"{100 * share:.0f}"
                axes.text(predicted, true, text, ha="center", va="center", size=7, color="w" if share > 0.55 else "k")
        if axes.get_xlabel():
            axes.set_xticks(range(len(names)), names, rotation=90 * upright)
        if axes.get_ylabel():
            axes.set_yticks(range(len(names)), names)
    return Plot(
        figure, "Confusion", "The percentage of each true class that is given each prediction, over all trials."
    )


def reliability(trials: list[Tested]) -> tuple[Array, Array]:
    """The mean stated probability and the observed frequency, in bins of equal count."""
    labels, probabilities = _pooled(trials)
    about = np.ones_like(labels) if probabilities.shape[1] == 2 else probabilities.argmax(1)
    stated = probabilities[np.arange(len(labels)), about]
    # By value, so that equal probabilities share a bin.
    bins = np.quantile(stated, np.arange(1, CALIBRATION_BINS) / CALIBRATION_BINS).searchsorted(stated)
    sizes = np.bincount(bins)
    means = [np.bincount(bins, values)[sizes > 0] / sizes[sizes > 0] for values in (stated, labels == about)]
    return means[0], means[1]


def calibration(view: View, palette: Palette) -> Plot | None:
    if not view.classes:
        return None
    shown = view.shown
    figure, grid = panels(list(shown), (1.45, 1.45), ("Predicted probability", "Observed frequency"))
    for axes, (label, trials) in zip(grid, shown.items(), strict=True):
        axes.plot(UNIT, UNIT, **GUIDE)
        axes.plot(*reliability(trials), **restyled(palette[label], linestyle="-"), markersize=3.5, clip_on=False)
        axes.set(xlim=UNIT, ylim=UNIT)
    target = view.classes[1] if len(view.classes) == 2 else "the predicted class"
    caption = (
        f"The probability given to {target} against how often it was true, in {CALIBRATION_BINS} bins of equal count "
        "over all trials. A calibrated model follows the diagonal."
    )
    return Plot(figure, "Calibration", caption)
