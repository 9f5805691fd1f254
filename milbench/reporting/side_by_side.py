"""Several runs in one table, with each method's mean rank."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any, TypedDict

import pandas as pd

from milbench.errors import InputError, some
from milbench.reporting import escaping
from milbench.reporting.comparison import DIGITS, UNDERTRAINED, UNDERTRAINED_NOTE, column_title, split_column
from milbench.reporting.results import Results
from milbench.reporting.tables import markdown_table, mean_and_sd
from milbench.reporting.write import as_csv

# The first of each is ranked.
SHOWN = {"classification": ["auc", "accuracy"], "grading": ["kappa"], "survival": ["c_index"]}


class RunSummary(TypedDict):
    """All that this table needs of a run. It holds nothing per patient, and MLflow keeps a copy."""

    name: str
    task: str
    notes: list[str]
    quoted: list[Any]
    rows: list[dict[str, Any]]  # those of table.csv, each with the trials `run` by column, and where it is `ranked`


def summarise(results: Results) -> RunSummary:
    manifest, comparison = results.manifest, results.comparison
    rows = [
        flat
        | {"notes": "", "run": {column: score.trials for column, score in row.scores.items()}}
        | {"ranked": [column for column, score in row.scores.items() if score.ranked]}
        for flat, row in zip(comparison.flat(), comparison.rows, strict=True)
    ]
    return RunSummary(
        name=manifest["name"], task=manifest["task"], notes=manifest["notes"], quoted=manifest["quoted"], rows=rows
    )


@dataclass
class SideBySide:
    runs: Sequence[RunSummary]
    out: Path

    def __post_init__(self) -> None:
        names = [run["name"] for run in self.runs]
        if twice := {name for name in names if names.count(name) > 1}:
            raise InputError(f"Two runs are called {some(sorted(twice))}. Give each benchmark its own name.")

    @property
    def complete(self) -> bool:
        return all(row["finished"] == row["planned"] for run in self.runs for row in run["rows"])

    @cached_property
    def _rows(self) -> dict[tuple[str, str], dict[str, dict[str, Any]]]:
        """By features and aggregator, block by block, then by run."""
        rows: dict[tuple[str, str], dict[str, dict[str, Any]]] = {}
        for run in self.runs:
            for row in run["rows"]:
                rows.setdefault((row["features"], row["aggregator"]), {})[run["name"]] = row
        blocks = list(dict.fromkeys(features for features, _ in rows))
        return dict(sorted(rows.items(), key=lambda item: blocks.index(item[0][0])))

    @cached_property
    def _columns(self) -> list[tuple[RunSummary, str]]:
        """An external cohort also shows its accuracy, which is all that a one-class cohort has."""
        return [
            (run, column)
            for run in self.runs
            for column in dict.fromkeys([*SHOWN[run["task"]], *run["rows"][0]["run"]])
            if split_column(column)[1] in SHOWN[run["task"]] or column.endswith("/accuracy")
        ]

    def _comparable(self, run: RunSummary, column: str, features: str) -> dict[str, float]:
        """The means that the run's own table ranks."""
        rows = [row for row in run["rows"] if row["features"] == features and column in row["ranked"]]
        return {row["aggregator"]: row[f"{column}_mean"] for row in rows}

    @cached_property
    def mean_ranks(self) -> dict[tuple[str, str], float]:
        """Among the methods that are complete in all of a block's runs, so that every rank has the same rivals."""
        ranks: dict[tuple[str, str], float] = {}
        for features in {features for features, _ in self._rows}:
            runs = [run for run in self.runs if any(row["features"] == features for row in run["rows"])]
            means = pd.DataFrame([self._comparable(run, SHOWN[run["task"]][0], features) for run in runs]).dropna(
                axis=1
            )
            ranks |= {(features, name): fmean(own) for name, own in means.rank(axis=1, ascending=False).items()}
        return ranks

    @cached_property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(
            {"features": key[0], "aggregator": key[1]}
            | {
                f"{run['name']}/{column}_{part}": found.get(run["name"], {}).get(f"{column}_{part}")
                for run, column in self._columns
                for part in ("mean", "sd", "trials")
            }
            | {"mean_rank": self.mean_ranks.get(key), "notes": " ".join(self.notes)}
            for key, found in self._rows.items()
        )

    @property
    def notes(self) -> list[str]:
        shared = [note for note in self.runs[0]["notes"] if all(note in run["notes"] for run in self.runs)]
        undertrained = any(row.get("undertrained") for run in self.runs for row in run["rows"])
        return [
            "Mean ± SD over each run's trials; the best mean is in bold, and no difference is tested here.",
            "The mean rank is by AUC, kappa or Harrell's c-index, among the methods complete in all of a block's runs.",
            *[UNDERTRAINED_NOTE] * undertrained,
            *shared,
            *(f"{run['name']}: {note}" for run in self.runs for note in run["notes"] if note not in shared),
            *sorted(
                {f"Quoted figures are from {figure['source']}, not measured here." for figure in self._quoted.values()}
            ),
        ]

    @cached_property
    def _quoted(self) -> dict[tuple[str, ...], Any]:
        return {
            (run["name"], figure["features"], figure["aggregator"], figure["metric"]): figure
            for run in self.runs
            for figure in run["quoted"]
            if run["name"] in self._rows.get((figure["features"], figure["aggregator"]), {})
        }

    def grid(self, escape: Callable[[str], str], bold: str) -> list[list[str]]:
        """The header, then the rows. `bold` is a %-format."""
        titles = [
            escape(f"{run['name']}: {column_title(column).removesuffix(' (Harrell)')}") for run, column in self._columns
        ]
        lines = [["Features", "Aggregator", *titles, "Mean rank"]]
        for key, found in self._rows.items():
            cells = []
            for run, column in self._columns:
                rivals = {name: round(mean, DIGITS) for name, mean in self._comparable(run, column, key[0]).items()}
                best = key[1] in rivals and rivals[key[1]] == max(rivals.values())
                figure = self._quoted.get((run["name"], *key, column))
                quoted = f" (quoted: {mean_and_sd(figure['mean'], figure['sd'])})" if figure else ""
                cells.append((bold if best else "%s") % escape(_cell(found.get(run["name"]), column)) + escape(quoted))
            rank = self.mean_ranks.get(key)
            lines.append([*map(escape, key), *cells, "not ranked" if rank is None else f"{rank:.2f}"])
        return lines

    def files(self) -> dict[str, str]:
        header, *rows = self.grid(escaping.latex, r"\textbf{%s}")
        latex = [
            r"% Needs \usepackage{booktabs,graphicx}.",
            r"\begin{table}\centering",
            rf"\resizebox{{\linewidth}}{{!}}{{\begin{{tabular}}{{ll{'c' * (len(header) - 2)}}}\toprule",
            " & ".join(header) + r" \\ \midrule",
            *(" & ".join(cells) + r" \\" for cells in rows),
            r"\bottomrule\end{tabular}}\par\smallskip\raggedright\scriptsize",
            *map(escaping.latex, self.notes),
            r"\end{table}",
        ]
        return {
            "cohorts.md": markdown_table(self.grid(escaping.markdown, "**%s**"), self.notes),
            "cohorts.tex": "\n".join([*latex, ""]),
            "cohorts.csv": as_csv(self.table),
        }


def _cell(row: dict[str, Any] | None, column: str) -> str:
    if row is None:
        return "not run"
    mean = row.get(f"{column}_mean")
    text = ("undefined" if row["finished"] else "missing") if mean is None else mean_and_sd(mean, row[f"{column}_sd"])
    if row["finished"] < row["planned"]:
        return f"{text} (incomplete: {row['finished']} of {row['planned']} trials)"
    defined, run = row.get(f"{column}_trials", 0), row["run"].get(column, 0)
    partial = f" ({defined} of {run})" if 0 < defined < run else ""
    return text + partial + f" {UNDERTRAINED}" * row["undertrained"]
