"""The table's content, apart from any file format."""

import json
from dataclasses import asdict, dataclass
from typing import Any, Self

from milbench.experiment.manifest import Planned, Quoted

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
UNDERTRAINED, LIKE_BEST = "†", "≈"
UNDERTRAINED_NOTE = f"{UNDERTRAINED} Possibly undertrained: in most trials the best epoch was the last."


@dataclass
class Score:
    mean: float | None
    sd: float | None
    defined: int  # the trials that it averages
    trials: int  # those that finished
    ranked: bool = False
    best: bool = False
    like_best: bool = False  # tested, and cannot be told from the best
    low: float | None = None  # of the 95% interval
    high: float | None = None
    fold_sd: float | None = None  # between the folds' means
    seed_sd: float | None = None  # between seeds, within a fold
    draw_sd: float | None = None  # between few-shot draws, within a fold
    quoted: Quoted | None = None


@dataclass
class Row:
    features: str
    aggregator: str
    scores: dict[str, Score]
    planned: int
    finished: int
    undertrained: bool

    @property
    def complete(self) -> bool:
        return self.finished == self.planned

    @property
    def title(self) -> str:
        incomplete = "" if self.complete else f" (incomplete: {self.finished} of {self.planned} trials)"
        return self.aggregator + f" {UNDERTRAINED}" * self.undertrained + incomplete


@dataclass
class Difference:
    """A row's score less the reference's."""

    features: str
    aggregator: str
    reference: str
    metric: str
    difference: float
    low: float
    high: float
    p: float
    p_holm: float  # over the rows of this column and these features
    significant: bool


@dataclass
class Comparison:
    title: str
    metrics: list[str]
    rows: list[Row]
    notes: list[str]
    facts: dict[str, Any]  # repeated in each row of the CSV form
    differences: list[Difference]

    def quoted_metrics(self) -> list[str]:
        return [metric for metric in self.metrics if any(row.scores[metric].quoted for row in self.rows)]

    def flat(self) -> list[dict[str, Any]]:
        details = ["low", "high", "fold_sd", "seed_sd"]
        details += ["draw_sd"] * any(s.draw_sd is not None for row in self.rows for s in row.scores.values())
        quoted = self.quoted_metrics()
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
            | {"like_best": " ".join(metric for metric, score in row.scores.items() if score.like_best)}
            | {f"{metric}_{part}": getattr(score, part) for metric, score in row.scores.items() for part in details}
            | {
                f"{metric}_quoted_{part}": dict(row.scores[metric].quoted or {}).get(part)
                for metric in quoted
                for part in ("mean", "sd")
            }
            | {"notes": " ".join(self.notes)}
            for row in self.rows
        ]

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        stored = json.loads(text)
        for row in stored["rows"]:
            row["scores"] = {metric: Score(**score) for metric, score in row["scores"].items()}
        stored["rows"] = [Row(**row) for row in stored["rows"]]
        stored["differences"] = [Difference(**difference) for difference in stored["differences"]]
        return cls(**stored)


def column_of(planned: Planned, metric: str) -> str:
    return f"{planned['cohort']}/{metric}" if planned["cohort"] else metric


def split_column(column: str) -> tuple[str, str]:
    """The external cohort, or an empty name, and the metric."""
    cohort, _, metric = column.rpartition("/")
    return cohort, metric


def column_title(column: str) -> str:
    cohort, metric = split_column(column)
    return f"{cohort}: " * bool(cohort) + METRIC_NAMES[metric]
