"""The report as one page that needs no other file and runs no script."""

from base64 import b64encode
from collections import Counter, defaultdict
from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from milbench.errors import count
from milbench.reporting import formats, tables
from milbench.reporting.comparison import column_title
from milbench.reporting.figures.gallery import Picture
from milbench.reporting.mistakes import common_mistakes
from milbench.reporting.results import Results
from milbench.reporting.usage import cluster_use, cost
from milbench.reporting.view import View

MOST_MISTAKES = 15


def as_html(results: Results, sections: Sequence[tuple[View, list[Picture]]], resolved: str) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    helpers = [formats.number, formats.p_value, formats.short, tables.cell_text, tables.quoted_text, column_title]
    environment.filters |= {helper.__name__: helper for helper in [*helpers, common_mistakes, cluster_use, cost]}
    environment.filters |= {"base64": lambda content: b64encode(content).decode(), "counted": count}
    versions = {pair for _, record in results.finished for pair in record["versions"].items()}
    return environment.get_template("report.html").render(
        manifest=results.manifest,
        comparison=results.comparison,
        columns=tables.columns_of(results.comparison),
        sections=sections,
        folds=_folds(results),
        tuning=_tuning(results),
        versions=sorted(versions),
        resolved=resolved,
        most_mistakes=MOST_MISTAKES,
    )


def _folds(results: Results) -> dict[str, list[int]]:
    """The size of each part, the tested patients, and the tested samples of each class or the events."""
    manifest, folds = results.manifest, {}
    for number, parts in manifest["folds"].items():
        labels = Counter(manifest["outcomes"][index][0] for index in parts["test"])
        patients = {manifest["samples"][index][1] for index in parts["test"]}
        sizes = [len(parts[part]) for part in ("train", "val", "test")]
        folds[number] = [*sizes, len(patients), *(labels[k] for k in range(len(manifest["classes"])) or [1])]
    return folds


def _tuning(results: Results) -> dict[tuple[str, str, str], dict[str, list[str]]]:
    """By features, row and setting, then by fold: the value that each seed chose."""
    chosen: dict[tuple[str, str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for planned, _ in results.finished:
        for setting, value in planned["tuned"].items():
            if not planned["cohort"] and not planned["draw"]:
                chosen[planned["features"], planned["aggregator"], setting][str(planned["fold"])].append(str(value))
    return chosen
