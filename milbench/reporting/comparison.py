"""The table's content, apart from any file format."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any

from milbench.errors import count
from milbench.experiment.cells import Cell
from milbench.experiment.manifest import Manifest, Planned

DIGITS = 3
METRIC_NAMES = {
    "auc": "AUC",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "macro_f1": "Macro F1",
    "kappa": "Quadratic kappa",
    "c_index": "C-index (Harrell)",
    "c_index_uno": "C-index (Uno)",
}
UNDERTRAINED = "†"


@dataclass
class Score:
    mean: float | None
    sd: float | None
    defined: int  # the trials that it averages
    trials: int  # those that finished
    best: bool = False


@dataclass
class Row:
    features: str
    aggregator: str
    scores: dict[str, Score]
    planned: int
    finished: int
    undertrained: bool

    @property
    def title(self) -> str:
        incomplete = f" (incomplete: {self.finished} of {self.planned} trials)" if self.finished < self.planned else ""
        return self.aggregator + f" {UNDERTRAINED}" * self.undertrained + incomplete


@dataclass
class Comparison:
    title: str
    metrics: list[str]
    rows: list[Row]
    notes: list[str]
    facts: dict[str, Any]  # repeated in each row of the CSV form

    def flat(self) -> list[dict[str, Any]]:
        return [
            {"features": row.features, "aggregator": row.aggregator}
            | {
                f"{metric}_{part}": value
                for metric, score in row.scores.items()
                for part, value in (("mean", score.mean), ("sd", score.sd), ("trials", score.defined))
            }
            | {"best": " ".join(metric for metric, score in row.scores.items() if score.best)}
            | {"finished": row.finished, "planned": row.planned, "undertrained": row.undertrained}
            | self.facts
            | {"notes": " ".join(self.notes)}
            for row in self.rows
        ]


def column_of(planned: Planned, metric: str) -> str:
    return f"{planned['cohort']}/{metric}" if planned["cohort"] else metric


def column_title(column: str) -> str:
    cohort, _, metric = column.rpartition("/")
    return f"{cohort}: " * bool(cohort) + METRIC_NAMES[metric]


def compare(manifest: Manifest, cells: Sequence[Cell]) -> Comparison:
    grouped: dict[tuple[str, str], list[Cell]] = defaultdict(list)
    for cell in cells:
        grouped[cell.planned["features"], cell.planned["aggregator"]].append(cell)
    ordered = sorted(cells, key=lambda cell: bool(cell.planned["cohort"]))
    metrics = list(
        dict.fromkeys(column_of(p, metric) for p, record in ordered if record for metric in record["metrics"])
    )
    rows = [_row(*key, records, metrics) for key, records in grouped.items()]
    for features in {row.features for row in rows}:
        _mark_best([row for row in rows if row.features == features], metrics)

    seeds, draws = (len({cell.planned.get(key) for cell in cells}) for key in ("seed", "draw"))
    repeats = count(seeds, "seed") + (f" × {count(draws, 'draw')}" if draws > 1 else "")
    notes = [
        f"Mean ± SD over {count(len(manifest['folds']), 'fold')} × {repeats}; the best mean is in bold.",
        *manifest["notes"],
    ]
    if any(row.undertrained for row in rows):
        notes.append(f"{UNDERTRAINED} Possibly undertrained: in most trials the best epoch was the last.")
    if any(score.defined < score.trials for row in rows for score in row.scores.values()):
        notes.append("Where a score is undefined in some trials, its cell says how many trials it averages.")
    if any(row.finished < row.planned for row in rows):
        notes.append("An incomplete row lacks trials that failed or have not run, and is not ranked.")
    title = f"{manifest['name']}: {manifest['task']}" + " (simulated data)" * manifest["simulated"]
    facts = {key: value for key, value in manifest.items() if key in ("slides", "patients", "selection", "simulated")}
    return Comparison(title, metrics, rows, notes, facts)


def _row(features: str, aggregator: str, cells: Sequence[Cell], metrics: Sequence[str]) -> Row:
    finished = [(planned, record) for planned, record in cells if record]
    found: dict[str, list[float | None]] = defaultdict(list)
    for planned, record in finished:
        for metric, value in record["metrics"].items():
            found[column_of(planned, metric)].append(value)
    scores = {}
    for metric in metrics:
        values = [value for value in found[metric] if value is not None]
        sd = stdev(values) if len(values) > 1 else None
        scores[metric] = Score(fmean(values) if values else None, sd, len(values), len(found[metric]))
    selected = [record for planned, record in finished if planned["trained"] == planned["hash"]]
    ended_best = sum(record["best_epoch"] == len(record["curves"]) for record in selected)
    return Row(features, aggregator, scores, len(cells), len(finished), 2 * ended_best > len(selected))


def _mark_best(rows: Sequence[Row], metrics: Sequence[str]) -> None:
    for metric in metrics:
        scores = [row.scores[metric] for row in rows if row.finished == row.planned]
        # Means that print alike are marked alike.
        shown = [(score, round(score.mean, DIGITS)) for score in scores if score.mean is not None]
        for score, mean in shown:
            score.best = mean == max(other for _, other in shown)
