"""The result files of a run's folder."""

import pandas as pd
import yaml

from milbench.reporting.escaping import spreadsheet
from milbench.reporting.results import Results
from milbench.reporting.tables import as_latex, as_markdown

# These hold nothing per patient, so they may go to a tracking server.
AGGREGATE_FILES = ("table.md", "table.tex", "table.csv", "scores.csv", "tuning.csv", "resolved.yaml")
RESULT_FILES = (*AGGREGATE_FILES, "predictions.csv", "external_predictions.csv", "splits.csv")


def as_csv(frame: pd.DataFrame) -> str:
    safe = frame.copy()
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        texts = {value for value in frame[name].tolist() if isinstance(value, str)}
        if changed := {text: spreadsheet(text) for text in texts if spreadsheet(text) != text}:
            safe[name] = frame[name].replace(changed)
    return safe.rename(columns=spreadsheet).to_csv(index=False, lineterminator="\n")


def result_files(results: Results) -> dict[str, str | bytes | None]:
    """Each file's content, by its path in the run's folder; None for one that this run does not have."""
    files: dict[str, str | bytes | None] = {
        "table.md": as_markdown(results.comparison),
        "table.tex": as_latex(results.comparison),
        "resolved.yaml": yaml.safe_dump(results.manifest["benchmark"], sort_keys=False, allow_unicode=True),
    }
    files |= {f"{name}.csv": as_csv(getattr(results, name)) for name in ("table", "scores", "predictions", "splits")}
    optional = {f"{name}.csv": getattr(results, name) for name in ("tuning", "external_predictions")}
    return files | {name: as_csv(frame) if len(frame) else None for name, frame in optional.items()}
