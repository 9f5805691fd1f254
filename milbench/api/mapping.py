"""`heatmap`: what a run's models looked at on one slide."""

import re
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from milbench.console import say, warn
from milbench.data.ids import last_part, without_extension
from milbench.errors import InputError, Problems, count, suggest
from milbench.files import published, write_text
from milbench.inference.destinations import destination
from milbench.inference.held_out import Subject, choose_cell, find_subject, refuse_changed
from milbench.inference.loading import load_models
from milbench.inference.patch_scores import score_patches
from milbench.inference.patients import Patients
from milbench.inference.run_folder import RunFolder, narrowed
from milbench.maps.exports import patch_table, write_geojson
from milbench.maps.figure import FORMATS, VIEWS, draw_figure, save_figure
from milbench.maps.footprints import Footprints, footprints_of
from milbench.maps.slide_image import SlideImage
from milbench.reporting.write import as_csv


@dataclass
class Heatmap:
    figure: Figure
    patches: pd.DataFrame  # that of the CSV file


def heatmap(
    folder: str | Path,
    aggregator: str | Sequence[str],
    slide: str,
    out: str | Path | None = None,
    *,
    image: str | Path | None = None,
    csv: str | Path | None = None,
    geojson: str | Path | None = None,
    show: str = "all",
    ranks: bool = False,
    patch_size: float | None = None,
    mpp: float | None = None,
    encoder: str | None = None,
    fold: int | None = None,
    seed: int | None = None,
    draw: int | None = None,
    cohort: str | None = None,
    data: str | Path | None = None,
    features: str | Path | None = None,
    patients: str | Path | None = None,
    own_ids: bool = False,
    plugins: Sequence[str | Path] = (),
    device: str = "auto",
) -> Heatmap:
    """Draws one slide's patch scores and clusters, for each aggregator by the model that held the slide out."""
    run, problems = RunFolder(folder, data), Problems()
    owners, encoder = Patients(run, patients, own_ids), run.encoder(encoder)
    image, features = (Path(path).expanduser() if path else None for path in (image, features))
    inputs = [image, owners.file, *run.inputs()]
    if show not in VIEWS:
        problems.add(f"--show cannot be '{show}'. {suggest(show, VIEWS)}")
    with problems.collect():
        outputs = [(out, FORMATS), (csv, [".csv"]), (geojson, [".geojson"])]
        picture, table, shapes = (destination(path, suffixes, inputs) for path, suffixes in outputs)
    with problems.collect():
        rows = [run.row(label, encoder) for label in _labels(run, aggregator)]
        choices = [narrowed(row, fold, seed, draw) for row in rows]
    with problems.collect():
        subject = find_subject(owners, str(slide), encoder, features, cohort)
    problems.raise_any()

    with ExitStack() as held:
        tissue = held.enter_context(closing(SlideImage(image))) if image else None
        footprints = footprints_of(subject.id, subject.slide, patch_size, tissue.mpp if tissue and mpp is None else mpp)
        if (tissue or shapes) and footprints.unit != "px":
            raise InputError(f"The coordinates of '{subject.id}' are in micrometres. Give the slide's --mpp.")
        if tissue:
            tissue.check_holds(footprints)
            if without_extension(tissue.path.name).casefold() != last_part(subject.id).casefold():
                warn(f"{tissue.path.name} is not named after '{subject.id}'. Is it the same slide?")
        results = []
        for row, cells in zip(rows, choices, strict=True):
            refuse_changed(run, subject, row)
            [model] = load_models(run, [choose_cell(run, subject, cells, fold is not None)], plugins, device)
            results.append(result := score_patches(run, model, subject))
            (say if result.held_out else warn)(f"{result.aggregator} ({result.provenance}): {result.verdict}.")
        simulated = " (simulated)" if subject.slide.simulated else ""
        notes = _notes(run, subject, footprints, encoder)
        figure = draw_figure(subject.id + simulated, notes, results, footprints, tissue, ranks, show)
        origin = tissue.origin if tissue else (0, 0)

    patches = patch_table(subject.id, results, footprints)
    for path in filter(None, (picture, table, shapes)):
        path.parent.mkdir(parents=True, exist_ok=True)
    if picture:
        with published(picture) as draft:
            save_figure(figure, draft, picture.suffix)
    if table:
        write_text(table, as_csv(patches))
    if shapes:
        with published(shapes) as draft:
            write_geojson(draft, results, footprints, origin)
    return Heatmap(figure, patches)


def _labels(run: RunFolder, asked: str | Sequence[str]) -> list[str]:
    if isinstance(asked, str):
        # The label of a sweep's row has commas of its own, in brackets.
        asked = [asked] if asked in run.labels else [name.strip() for name in re.split(r",(?![^(]*\))", asked)]
    if not asked:
        raise InputError("Name at least one aggregator.")
    return list(dict.fromkeys(map(run.label, asked)))


def _notes(run: RunFolder, subject: Subject, footprints: Footprints, encoder: str) -> str:
    size = f"{footprints.side:.4g} {footprints.unit}" + " (their spacing)" * footprints.guessed
    notes = [f"Patches: {len(footprints.corners):,} of {size}.", f"Features: {encoder}."]
    if run.manifest["unit"] == "patient":
        others = len(subject.bag) - 1
        notes.append(f"Scored with {count(others, 'more slide')} of the patient." if others else "Scored on its own.")
    if run.manifest["simulated"] or subject.slide.simulated:
        notes.append("Simulated data, not tissue." if subject.slide.simulated else "Trained on simulated data.")
    return " ".join(notes)
