"""The table's content, apart from any file format."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any

from milbench.errors import count
from milbench.experiment.manifest import Manifest, Planned
from milbench.experiment.records import Record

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


def compare(manifest: Manifest, trials: Sequence[tuple[Planned, Record | None]]) -> Comparison:
    grouped: dict[tuple[str, str], list[Record | None]] = defaultdict(list)
    for trial, record in trials:
        grouped[trial["features"], trial["aggregator"]].append(record)
    metrics = next((list(record["metrics"]) for _, record in trials if record), [])
    rows = [_row(*key, records, metrics) for key, records in grouped.items()]
    for features in {row.features for row in rows}:
        _mark_best([row for row in rows if row.features == features], metrics)

    seeds = len({trial["seed"] for trial, _ in trials})
    notes = [
        f"Mean ± SD over {count(len(manifest['folds']), 'fold')} × {count(seeds, 'seed')}; the best mean is in bold.",
        *manifest["notes"],
    ]
    if any(row.undertrained for row in rows):
        notes.append(f"{UNDERTRAINED} Possibly undertrained: in most trials the best epoch was the last.")
    if any(score.defined < row.finished for row in rows for score in row.scores.values()):
        notes.append("Where a score is undefined in some trials, its cell says how many trials it averages.")
    if any(row.finished < row.planned for row in rows):
        notes.append("An incomplete row lacks trials that failed or have not run, and is not ranked.")
    title = f"{manifest['name']}: {manifest['task']}" + " (simulated data)" * manifest["simulated"]
    facts = {key: value for key, value in manifest.items() if key in ("slides", "patients", "selection", "simulated")}
    return Comparison(title, metrics, rows, notes, facts)


def _row(features: str, aggregator: str, planned: Sequence[Record | None], metrics: Sequence[str]) -> Row:
    records = [record for record in planned if record]
    scores = {}
    for metric in metrics:
        values = [value for record in records if (value := record["metrics"][metric]) is not None]
        scores[metric] = Score(
            fmean(values) if values else None, stdev(values) if len(values) > 1 else None, len(values)
        )
    ended_best = sum(record["best_epoch"] == len(record["curves"]) for record in records)
    return Row(features, aggregator, scores, len(planned), len(records), 2 * ended_best > len(records))


def _mark_best(rows: Sequence[Row], metrics: Sequence[str]) -> None:
    for metric in metrics:
        scores = [row.scores[metric] for row in rows if row.finished == row.planned]
        # Means that print alike are marked alike.
        shown = [(score, round(score.mean, DIGITS)) for score in scores if score.mean is not None]
        for score, mean in shown:
            score.best = mean == max(other for _, other in shown)
