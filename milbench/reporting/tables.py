"""A comparison as Markdown, as LaTeX and on a terminal."""

from collections.abc import Callable
from itertools import pairwise

from rich.box import SIMPLE_HEAD
from rich.console import Group
from rich.table import Column, Table
from rich.text import Text

from milbench.reporting import escaping
from milbench.reporting.comparison import DIGITS, Comparison, Score, column_title


def _cell(score: Score) -> str:
    if score.mean is None:
        return "undefined" if score.trials else "missing"
    spread = "" if score.sd is None else f" ± {score.sd:.{DIGITS}f}"
    partial = f" ({score.defined} of {score.trials})" if score.defined < score.trials else ""
    return f"{score.mean:.{DIGITS}f}{spread}{partial}"


def _grid(comparison: Comparison, escape: Callable[[str], str], bold: str) -> list[list[str]]:
    """The header, then the rows. `bold` is a %-format."""
    header = ["Features", "Aggregator", *(escape(column_title(metric)) for metric in comparison.metrics)]
    return [header] + [
        [escape(row.features), escape(row.title)]
        + [(bold if score.best else "%s") % escape(_cell(score)) for score in row.scores.values()]
        for row in comparison.rows
    ]


def as_markdown(comparison: Comparison) -> str:
    header, *rows = _grid(comparison, escaping.markdown, "**%s**")
    lines = [f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows)]
    notes = [f"- {escaping.markdown(note)}" for note in comparison.notes]
    return "\n".join([f"# {escaping.markdown(comparison.title)}", "", *lines, "", *notes, ""])


def as_latex(comparison: Comparison) -> str:
    header, *rows = _grid(comparison, escaping.latex, r"\textbf{%s}")
    body = []
    for above, cells in pairwise([[""], *rows]):
        opens_block = above[0] != cells[0]
        body += [r"\midrule"] * opens_block + [" & ".join([cells[0] * opens_block, *cells[1:]]) + r" \\"]
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs}.",
            r"\begin{table}",
            r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
            rf"\caption{{{escaping.latex(comparison.title)}}}",
            rf"\begin{{tabular}}{{ll{'c' * (len(header) - 2)}}}",
            r"\toprule",
            " & ".join(header) + r" \\",
            *body,
            r"\bottomrule",
            r"\end{tabular}",
            r"\par\smallskip\raggedright",
            *map(escaping.latex, comparison.notes),
            r"\end{table}",
            "",
        ]
    )


def for_terminal(comparison: Comparison) -> Group:
    header, *rows = _grid(comparison, str, "\0%s")
    table = Table(*(Column(Text(title)) for title in header), box=SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for column in table.columns:
        column.overflow = "fold"
    for cells in rows:
        table.add_row(*(Text(cell.lstrip("\0"), "bold" if cell.startswith("\0") else "") for cell in cells))
    return Group(Text(comparison.title, "bold"), table, *map(Text, comparison.notes))
