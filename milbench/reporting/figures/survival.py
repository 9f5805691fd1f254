"""Kaplan-Meier curves by predicted risk."""

import numpy as np
import pandas as pd

from milbench.reporting.figures.canvas import COLOURS, Palette, Plot, add_legend, panels
from milbench.reporting.formats import p_value
from milbench.reporting.predictions import Array
from milbench.reporting.statistics.survival import kaplan_meier, log_rank
from milbench.reporting.trials import Tested
from milbench.reporting.view import View


def risk_groups(trials: list[Tested]) -> tuple[Array, Array, Array]:
    """Each patient once: the time, the event, and whether the risk is high. Only ranks compare across trials."""
    frames = []
    for _, _, part in trials:
        ordered = np.sort(part.outputs)
        rank = ordered.searchsorted(part.outputs) + ordered.searchsorted(part.outputs, "right") - len(ordered)
        frames.append(pd.DataFrame(np.column_stack([part.times, part.labels, rank / len(ordered)]), part.ids))
    times, events, ranks = pd.concat(frames).groupby(level=0).agg({0: "first", 1: "first", 2: "mean"}).to_numpy().T
    return times, events, ranks > 0


def _verdict(p: float | None) -> str:
    return "log-rank undefined" if p is None else f"log-rank p {'= ' * (p >= 0.001)}{p_value(p)}"


def survival(view: View, palette: Palette) -> Plot | None:
    if view.classes:
        return None
    shown, lines = view.shown, {}
    groups = [risk_groups(trials) for trials in shown.values()]
    tests = [_verdict(log_rank(*own)) for own in groups]
    figure, grid = panels(list(shown), (1.5, 1.35), ("Time", "Event-free share"), subtitles=tests)
    for axes, (times, events, high) in zip(grid, groups, strict=True):
        for name, group, colour in (("Low risk", ~high, COLOURS[0]), ("High risk", high, COLOURS[3])):
            steps, shares = kaplan_meier(times[group], events[group])
            (lines[name],) = axes.step(
                np.append(0, steps), np.append(1, shares), where="post", color=colour, linewidth=1
            )
            censored = np.isin(steps, times[group & (events == 0)])
            axes.plot(steps[censored], shares[censored], "|", color=colour, markersize=4, markeredgewidth=0.5)
        axes.set(xlim=(0, times.max() * 1.03 or 1), ylim=(0, 1.03))
    add_legend(figure, [(line, name) for name, line in lines.items()])
    caption = (
        "Each patient appears once, at high risk if the models that tested them rank them above the median of their "
        "test part on average. Ticks are censorings. The log-rank test is not corrected for the number of methods, "
        "and treats patients as independent although the folds' models share training data."
    )
    return Plot(figure, "Survival by predicted risk", caption)
