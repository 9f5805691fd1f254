"""What commands print on standard output."""

import json

import pandas as pd
from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.table import Column, Table

from milbench.reporting.results import Results
from milbench.reporting.side_by_side import SideBySide
from milbench.reporting.tables import for_terminal

PIPED_WIDTH = 160


def stdout() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = PIPED_WIDTH
    return console


def show_results(results: Results | SideBySide) -> int:
    """Gives the exit status."""
    if isinstance(results, SideBySide):
        header, *rows = results.grid(str, "%s")
        table = Table(*(Column(title, overflow="fold") for title in header), box=SIMPLE_HEAD)
        for cells in rows:
            table.add_row(*cells)
        stdout().print(table, *results.notes, sep="\n")
    else:
        stdout().print("", for_terminal(results.comparison))
    print(f"\nResults are in {results.out}")
    return 0 if results.complete else 1


def show_aggregators(frame: pd.DataFrame) -> None:
    caption = "Parameters at feature width 1,024, with two classes."
    columns = (
        Column("Name", no_wrap=True),
        "Paper",
        Column("Parameters", justify="right"),
        Column("Settings", overflow="fold"),
    )
    table = Table(*columns, box=SIMPLE_HEAD, caption=caption, caption_justify="left")
    for name, paper, parameters, settings in frame.itertuples(index=False):
        defaults = " ".join(
            f"{key}={json.dumps(value, default=repr).strip(chr(34))}" for key, value in settings.items()
        )
        table.add_row(name, paper, "" if parameters is None else f"{parameters:,}", defaults)
    stdout().print(table)
