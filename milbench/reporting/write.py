"""The result files of a run's folder."""

import re

import pandas as pd
import yaml

from milbench.reporting.escaping import spreadsheet
from milbench.reporting.results import Results
from milbench.reporting.tables import as_latex, as_markdown
from milbench.reporting.view import views_of

# These hold nothing per patient, so they may go to a tracking server.
AGGREGATE_FILES = ("table.md", "table.tex", "table.csv", "scores.csv", "differences.csv", "tuning.csv", "resolved.yaml")
RESULT_FILES = (*AGGREGATE_FILES, "predictions.csv", "external_predictions.csv", "splits.csv", "report.html", "figures")


def as_csv(frame: pd.DataFrame) -> str:
    safe = frame.copy()
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        texts = {value for value in frame[name].tolist() if isinstance(value, str)}
        if changed := {text: spreadsheet(text) for text in texts if spreadsheet(text) != text}:
            safe[name] = frame[name].replace(changed)
    return safe.rename(columns=spreadsheet).to_csv(index=False, lineterminator="\n")


def result_files(results: Results) -> dict[str, str | bytes | None]:
    """Each file's content, by its path in the run's folder; None for one that this run does not have."""
    resolved = yaml.safe_dump(results.manifest["benchmark"], sort_keys=False, allow_unicode=True)
    files: dict[str, str | bytes | None] = {
        "table.md": as_markdown(results.comparison),
        "table.tex": as_latex(results.comparison),
        "resolved.yaml": resolved,
    }
    files |= {f"{name}.csv": as_csv(getattr(results, name)) for name in ("table", "scores", "predictions", "splits")}
    optional = {f"{name}.csv": getattr(results, name) for name in ("differences", "tuning", "external_predictions")}
    files |= {name: as_csv(frame) if len(frame) else None for name, frame in optional.items()}
    return files | _report_files(results, resolved)


def _report_files(results: Results, resolved: str) -> dict[str, str | bytes | None]:
    # Imported here, so that a command that draws nothing does not wait for matplotlib.
    from milbench.reporting.figures.gallery import DRAWINGS, draw
    from milbench.reporting.page.render import as_html

    ours = re.compile(rf"({'|'.join(DRAWINGS)})(-\d+(-[a-z0-9]+)*)?\.(pdf|png)")
    earlier = [path.name for path in sorted(results.out.glob("figures/*")) if ours.fullmatch(path.name)]
    files: dict[str, str | bytes | None] = {f"figures/{name}": None for name in earlier}
    labels = [row.aggregator for row in results.comparison.rows]
    sections = [(view, draw(view, labels)) for view in views_of(results)]
    for _, pictures in sections:
        for picture in pictures:
            files |= {f"{picture.path}.pdf": picture.pdf, f"{picture.path}.png": picture.png}
    return files | {"report.html": as_html(results, sections, resolved)}
