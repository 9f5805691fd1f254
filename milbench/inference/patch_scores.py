"""What one model made of each patch of a slide."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from milbench.console import warn
from milbench.errors import InputError
from milbench.experiment.cells import Cell
from milbench.experiment.records import Records
from milbench.inference.held_out import Subject, exposure_of, part_of
from milbench.inference.models import Model, as_stored
from milbench.inference.run_folder import RunFolder
from milbench.inference.scoring import other_width

ROUNDING = 0.05  # more than another device or precision moves a prediction
STANDINGS = {"features": "NOT held out", "patient": "NOT held out: it met this patient"}


@dataclass
class PatchScores:
    aggregator: str
    fold: int
    seed: int
    scores: NDArray[Any] | None  # [N]
    assignments: NDArray[Any] | None  # [N, clusters]
    verdict: str  # the model's prediction, in words
    provenance: str  # which model, and whether it held the slide out
    held_out: bool


def score_patches(run: RunFolder, model: Model, subject: Subject) -> PatchScores:
    planned, cell = model.planned, Cell(model.planned, model.record)
    for name, slide in subject.bag.items():
        if misfit := other_width(slide, model):
            raise InputError(f"'{name}' {misfit}.")
    with model.runtime(torch.get_num_threads()):
        output = model.output([as_stored(slide) for slide in subject.bag.values()], per_patch=True)
    if output.scores is None and output.assignments is None:
        raise InputError(f"{planned['aggregator']} has nothing to draw: its Output has no scores and no assignments.")
    patches = sum(len(slide.features) for slide in subject.bag.values())

    def of_slide(values: Tensor | None, axes: int) -> NDArray[Any] | None:
        if values is not None and (values.ndim != axes or len(values) != patches or not values.isfinite().all()):
            raise InputError(
                f"{planned['aggregator']} does not give finite values for each patch: see milbench verify."
            )
        return None if values is None else values[subject.rows].float().numpy(force=True)

    exposure, tested = exposure_of(run, subject, cell), part_of(run, subject, cell) == "test"
    standing = STANDINGS.get(exposure, "held out" if tested else "new to the model")
    prediction = model.prediction(output).numpy()
    draw = f", draw {planned['draw']}" * run.few_shot
    return PatchScores(
        planned["aggregator"],
        planned["fold"],
        planned["seed"],
        of_slide(output.scores, 1),
        of_slide(output.assignments, 2),
        _verdict(model, prediction) + (_outcome(_recorded(run, model, subject, prediction)) if tested else ""),
        f"fold {planned['fold']}, seed {planned['seed']}{draw}; {standing}",
        not exposure,
    )


def _verdict(model: Model, prediction: NDArray[Any]) -> str:
    if model.task.time_to_event:
        return f"risk {prediction[0]:.2f}"
    return f"predicts {model.task.label_names()[int(np.argmax(prediction))]} (p = {prediction.max():.2f})"


def _recorded(run: RunFolder, model: Model, subject: Subject, prediction: NDArray[Any]) -> dict[str, Any]:
    """The slide's row of predictions.csv. For a slide that no fold trains on, nothing else can show a change."""
    assert subject.known
    columns = Records(run.path).predictions(model.record["hash"])
    position = columns["id"].index(subject.known.sample)
    row = {name: values[position] for name, values in columns.items()}
    if not np.allclose(list(row.values())[-len(prediction) :], prediction, rtol=0, atol=ROUNDING):
        warn(f"The run predicted otherwise for '{subject.id}': its features, or the code, have changed since.")
    return row


def _outcome(row: dict[str, Any]) -> str:
    if "label" in row:
        return f"; labelled {row['label']}"
    return f"; {'event' if row['event'] else 'censored'} at {row['time']:g}"
