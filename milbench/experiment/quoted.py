"""Published figures, to be shown beside ours where the features have the same name."""

from pathlib import Path

from milbench.data.tables import read_table
from milbench.data.values import number
from milbench.errors import InputError
from milbench.experiment.manifest import Quoted

COLUMNS = ("features", "aggregator", "metric", "mean", "sd", "source")


def read_quoted(path: Path) -> list[Quoted]:
    table = read_table(path, COLUMNS)
    figures = []
    for features, aggregator, metric, mean, sd, source in zip(*map(table.column, COLUMNS), strict=True):
        value = number(mean.text)
        if value is None or not -1 <= value <= 1:
            raise InputError(f"A quoted mean must be a number on a 0 to 1 scale, not {mean}.")
        texts = {"features": features.text, "aggregator": aggregator.text, "metric": metric.text, "source": source.text}
        figures.append(Quoted(mean=value, sd=number(sd.text), **texts))  # type: ignore[typeddict-item]
    return figures
