"""A comparison as Markdown, as LaTeX and on a terminal."""

from collections.abc import Callable
from itertools import groupby, pairwise

from rich.box import SIMPLE_HEAD
from rich.console import Group
from rich.table import Column, Table
from rich.text import Text

from milbench.reporting import escaping
from milbench.reporting.comparison import DIGITS, LIKE_BEST, METRIC_NAMES, Comparison, Score, column_title, split_column

QUOTED = " (quoted)"


def mean_and_sd(mean: float, sd: float | None) -> str:
    return f"{mean:.{DIGITS}f}" + ("" if sd is None else f" ± {sd:.{DIGITS}f}")


def cell_text(score: Score) -> str:
    if score.mean is None:
        return "undefined" if score.trials else "missing"
    partial = f" ({score.defined} of {score.trials})" if score.defined < score.trials else ""
    return mean_and_sd(score.mean, score.sd) + partial + f" {LIKE_BEST}" * (score.like_best and not score.best)


def quoted_text(score: Score) -> str:
    return mean_and_sd(score.quoted["mean"], score.quoted["sd"]) if score.quoted else ""


def columns_of(comparison: Comparison) -> list[tuple[str, bool]]:
    """Each metric, followed by its quoted twin if it has one."""
    quoted = comparison.quoted_metrics()
    return [(metric, twin) for metric in comparison.metrics for twin in (False, True) if not twin or metric in quoted]


def _grid(comparison: Comparison, escape: Callable[[str], str], bold: str) -> list[list[str]]:
    """The header, then the rows. `bold` is a %-format."""

    def cell(score: Score, quoted: bool) -> str:
        return escape(quoted_text(score)) if quoted else (bold if score.best else "%s") % escape(cell_text(score))

    columns = columns_of(comparison)
    header = ["Features", "Aggregator", *(escape(column_title(metric) + QUOTED * twin) for metric, twin in columns)]
    return [header] + [
        [escape(row.features), escape(row.title), *(cell(row.scores[metric], twin) for metric, twin in columns)]
        for row in comparison.rows
    ]


def markdown_table(grid: list[list[str]], notes: list[str]) -> str:
    header, *rows = grid
    lines = [f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows)]
    return "\n".join([*lines, "", *(f"- {escaping.markdown(note)}" for note in notes), ""])


def as_markdown(comparison: Comparison) -> str:
    table = markdown_table(_grid(comparison, escaping.markdown, "**%s**"), comparison.notes)
    return f"# {escaping.markdown(comparison.title)}\n\n{table}"


def _latex_header(comparison: Comparison) -> list[str]:
    columns = [(*split_column(metric), twin) for metric, twin in columns_of(comparison)]
    titles = ["Features", "Aggregator", *(METRIC_NAMES[metric] + QUOTED * twin for _, metric, twin in columns)]
    spans, rules, first = [], "", 3
    for cohort, own in groupby(cohort for cohort, _, _ in columns):
        width = len(list(own))
        spans.append(rf"\multicolumn{{{width}}}{{c}}{{{escaping.latex(cohort)}}}")
        rules += rf"\cmidrule(lr){{{first}-{first + width - 1}}}" * bool(cohort)
        first += width
    return [rf"& & {' & '.join(spans)} \\ {rules}"] * bool(rules) + [" & ".join(titles) + r" \\"]


def as_latex(comparison: Comparison) -> str:
    header, *rows = _grid(comparison, escaping.latex, r"\textbf{%s}")
    body = []
    for above, cells in pairwise([[""], *rows]):
        opens_block = above[0] != cells[0]
        body += [r"\midrule"] * opens_block + [" & ".join([cells[0] * opens_block, *cells[1:]]) + r" \\"]
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs}. With \usepackage{graphicx}, a wide table shrinks to fit the line.",
            r"\begin{table}",
            r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
            rf"\caption{{{escaping.latex(comparison.title)}}}",
            r"\smallskip",
            rf"\sbox0{{\begin{{tabular}}{{{'l' * len(header)}}}",
            r"\toprule",
            *_latex_header(comparison),
            *body,
            r"\bottomrule",
            r"\end{tabular}}",
            r"\ifdefined\resizebox\ifdim\wd0>\linewidth\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi\usebox0",
            r"\par\smallskip\raggedright\scriptsize",
            *map(escaping.latex, comparison.notes),
            r"\end{table}",
            "",
        ]
    )


def for_terminal(comparison: Comparison) -> Group:
    header, *rows = _grid(comparison, escaping.one_line, "\0%s")
    table = Table(*(Column(Text(title)) for title in header), box=SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for column in table.columns:
        column.overflow = "fold"
    for cells in rows:
        table.add_row(*(Text(cell.lstrip("\0"), "bold" if cell.startswith("\0") else "") for cell in cells))
    title, *notes = map(escaping.one_line, [comparison.title, *comparison.notes])
    return Group(Text(title, "bold"), table, *map(Text, notes))
