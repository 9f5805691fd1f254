"""`milbench init`, which has an option for each of its questions."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

import milbench


def init(
    features: Annotated[Path | None, Option(metavar="DIR", help="The folder of feature files.")] = None,
    labels: Annotated[Path | None, Option(metavar="FILE", help="The label table.")] = None,
    from_: Annotated[
        str | None, Option("--from", metavar="NAME", help="A shipped benchmark instead, such as demo or nsclc.")
    ] = None,
    out: Annotated[Path, Option(metavar="FILE", help="The file to write; never overwritten.")] = Path("benchmark.yaml"),
    task: Annotated[str | None, Option(metavar="NAME", help="classification, grading or survival.")] = None,
    slide: Annotated[str | None, Option(metavar="COLUMN", help="Names the feature files.")] = None,
    patient: Annotated[
        str | None, Option(metavar="COLUMN", help="Names the patient; or none, or tcga_barcode.")
    ] = None,
    label: Annotated[str | None, Option(metavar="COLUMN", help="Holds the labels.")] = None,
    classes: Annotated[str | None, Option(metavar="A,B", help="In order, the negative or lowest first.")] = None,
    time: Annotated[str | None, Option(metavar="COLUMN", help="Holds the survival times.")] = None,
    event: Annotated[str | None, Option(metavar="COLUMN", help="Holds 1 where the event happened.")] = None,
    censored: Annotated[str | None, Option(metavar="COLUMN", help="Holds 1 where no event was observed.")] = None,
    allow_missing: Annotated[int | None, Option(metavar="N", help="Rows that may lack features or a label.")] = None,
) -> None:
    """Write a benchmark file for your features and labels, or one that milbench ships."""
    milbench.init(
        features,
        labels,
        out,
        from_=from_,
        task=task,
        slide=slide,
        patient=patient,
        label=label,
        classes=classes,
        time=time,
        event=event,
        censored=censored,
        allow_missing=allow_missing,
        ask=input if sys.stdin and sys.stdin.isatty() else None,
    )
