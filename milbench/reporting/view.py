"""The part of a run that one section of the report shows: the complete rows of one set of features, on one cohort."""

import re
from dataclasses import dataclass

from milbench.reporting.comparison import Difference, Row, split_column
from milbench.reporting.results import Results
from milbench.reporting.trials import Tested

MOST_ROWS = 20


@dataclass
class View:
    title: str  # empty if the run has one view
    suffix: str  # of its figures' file names
    cohort: str
    classes: list[str]
    columns: list[str]  # those defined in some row, the headline first
    rows: dict[str, Row]
    trials: dict[str, list[Tested]]
    differences: list[Difference]

    @property
    def shown(self) -> dict[str, list[Tested]]:
        """As many rows as a figure can hold: the best ones, in the table's order."""
        ranking = sorted(self.rows, key=lambda label: -(self.rows[label].scores[self.columns[0]].mean or 0))
        return {label: trials for label, trials in self.trials.items() if label in ranking[:MOST_ROWS]}


def views_of(results: Results) -> list[View]:
    comparison, views = results.comparison, []
    several_features = len({features for features, _ in results.blocks}) > 1
    for number, ((features, cohort), trials) in enumerate(results.blocks.items(), 1):
        rows = {row.aggregator: row for row in comparison.rows if row.features == features and row.complete}
        own = [column for column in comparison.metrics if split_column(column)[0] == cohort]
        columns = [column for column in own if any(row.scores[column].defined for row in rows.values())]
        title = " · ".join([features] * several_features + [f"External cohort {cohort}"] * bool(cohort))
        words = re.findall("[a-z0-9]+", f"{features * several_features} {cohort}".lower()[:60])
        if columns:
            views.append(
                View(
                    title=title,
                    suffix="-".join(["", str(number), *words]) if title else "",
                    cohort=cohort,
                    classes=results.manifest["classes"],
                    columns=columns,
                    rows=rows,
                    trials={label: trials[label] for label in rows},
                    differences=[d for d in comparison.differences if d.features == features and d.metric in own],
                )
            )
    return views
