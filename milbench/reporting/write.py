"""The result files of a run's folder."""

from pathlib import Path

import pandas as pd
import yaml

from milbench.files import write_text
from milbench.reporting.escaping import spreadsheet
from milbench.reporting.results import Results
from milbench.reporting.tables import as_latex, as_markdown

# These hold nothing per patient, so they may go to a tracking server.
AGGREGATE_FILES = ("table.md", "table.tex", "table.csv", "scores.csv", "resolved.yaml")
RESULT_FILES = (*AGGREGATE_FILES, "predictions.csv", "splits.csv")


def write_csv(path: Path, frame: pd.DataFrame) -> None:
    safe = frame.copy()
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        if changed := {text: spreadsheet(text) for text in frame[name].unique() if spreadsheet(text) is not text}:
            safe[name] = frame[name].replace(changed)
    write_text(path, safe.to_csv(index=False, lineterminator="\n"))


def write_results(results: Results) -> None:
    out = results.out
    write_text(out / "table.md", as_markdown(results.comparison))
    write_text(out / "table.tex", as_latex(results.comparison))
    write_text(
        out / "resolved.yaml", yaml.safe_dump(results.manifest["benchmark"], sort_keys=False, allow_unicode=True)
    )
    for name in ("table", "scores", "predictions", "splits"):
        write_csv(out / f"{name}.csv", getattr(results, name))
