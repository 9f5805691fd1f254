"""A sweep's curves against the best method that is not swept."""

from collections import defaultdict
from typing import Any

import numpy as np

from milbench.experiment import grids
from milbench.reporting.comparison import Score, column_title
from milbench.reporting.figures.canvas import Palette, Plot, add_legend, clipped, palette_of, panels, width_of
from milbench.reporting.view import MOST_ROWS, View

MOST_BANDS = 2  # more would blur into each other
Curves = dict[str, dict[str, str]]  # by the curve's name, then by the setting's value: the row's label


def sweep_curves(view: View) -> dict[str, Curves]:
    """By the setting on the x axis: an entry's one with most values. Its other grids give a curve each."""
    planned = {label: trials[0].planned for label, trials in view.trials.items() if trials[0].planned["swept"]}
    values: dict[tuple[str, str], set[str]] = defaultdict(set)
    for own in planned.values():
        for key, value in own["swept"].items():
            values[own["entry"], key].add(str(value))
    found: dict[str, Curves] = defaultdict(lambda: defaultdict(dict))
    for label, own in planned.items():
        setting = max((len(values[own["entry"], key]), key) for key in own["swept"])[1]
        rest = grids.describe({key: value for key, value in own["swept"].items() if key != setting})
        found[setting][own["entry"] + f" ({rest})" * bool(rest)][str(own["swept"][setting])] = label
    return found


def best_baseline(view: View) -> tuple[str, Score] | None:
    scores = {label: row.scores[view.columns[0]] for label, row in view.rows.items()}
    fixed = [(label, s) for label, s in scores.items() if s.ranked and not view.trials[label][0].planned["swept"]]
    return max(fixed, key=lambda pair: pair[1].mean or 0, default=None)


def sweep(view: View, palette: Palette) -> Plot | None:
    if not (settings := sweep_curves(view)):
        return None
    column, baseline, size = view.columns[0], best_baseline(view), (3.6 if len(settings) == 1 else 2.4, 2.3)
    ticks = {setting: _in_order([v for own in curves.values() for v in own]) for setting, curves in settings.items()}
    widths = {setting: width_of(clipped(value, 16) for value in values) for setting, values in ticks.items()}
    upright = {setting: widths[setting] * len(ticks[setting]) > size[0] for setting in settings}
    bottom = 0.45 + max(widths[setting] * upright[setting] for setting in settings)
    figure, grid = panels([""] * len(settings), size, ("", column_title(column)), columns=99, left=0.6, bottom=bottom)
    styles = palette_of(name for curves in settings.values() for name in curves)
    entries: dict[str, Any] = {}
    for axes, (setting, curves) in zip(grid, settings.items(), strict=True):
        for number, (name, points) in enumerate(list(curves.items())[:MOST_ROWS]):
            positions = [position for position, value in enumerate(ticks[setting]) if value in points]
            scores = [view.rows[points[ticks[setting][position]]].scores[column] for position in positions]
            means, sds = np.array([(s.mean if s.ranked else None, s.sd or 0) for s in scores], float).T
            x, colour = np.array(positions, float), styles[name]["color"]
            if len(curves) <= MOST_BANDS:
                axes.fill_between(x, means - sds, means + sds, color=colour, alpha=0.15, linewidth=0)
            else:
                x += 0.25 * (number / (min(len(curves), MOST_ROWS) - 1) - 0.5)
                axes.vlines(x, means - sds, means + sds, color=colour, linewidth=0.7)
            (entries[name],) = axes.plot(x, means, **styles[name])
        if baseline:
            mean, sd = baseline[1].mean or 0, baseline[1].sd or 0
            axes.axhspan(mean - sd, mean + sd, color="0.5", alpha=0.12, linewidth=0, zorder=0)
            entries[f"{baseline[0]} (best baseline)"] = axes.axhline(mean, color="0.35", linestyle="--", linewidth=1)
        names = [clipped(value, 16) for value in ticks[setting]]
        axes.set_xticks(range(len(names)), names, rotation=90 * upright[setting])
        axes.set_xlabel(clipped(setting))
    limits = [limit for axes in grid for limit in axes.get_ylim()]
    for axes in grid:
        axes.set_ylim(min(limits), max(limits))
    add_legend(figure, [(line, name) for name, line in entries.items()])
    caption = "The mean test score ± SD over trials. The peak of a curve flatters: tune the setting to choose a value."
    return Plot(figure, "Sweep", caption)


def _in_order(values: list[str]) -> list[str]:
    unique = list(dict.fromkeys(values))
    try:
        return sorted(unique, key=float)
    except ValueError:
        return unique
