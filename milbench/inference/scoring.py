"""Scores bags with an ensemble, holding one bag at a time."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pandas as pd
import torch

from milbench.console import track
from milbench.core import Output
from milbench.data.feature_readers import Slide, read_slide
from milbench.data.file_faults import FileFault, report_faults
from milbench.data.survey import facts_of
from milbench.errors import InputError, Problems
from milbench.inference.bags import NewBag
from milbench.inference.models import Ensemble, Model, as_stored
from milbench.inference.patients import Exposure, Patients

OnScored = Callable[[str, Sequence[Output]], None]


def other_width(slide: Slide, model: Model) -> str:
    """What is wrong with the slide's width, if anything."""
    found, expected = slide.features.shape[1], model.record["in_dim"]
    return f"has width {found}, but the models read {model.planned['features']} of width {expected}" * (
        found != expected
    )


def sound_bags(
    bags: Sequence[NewBag], model: Model, skip_bad: bool, problems: Problems
) -> Iterator[tuple[NewBag, list[Slide]]]:
    """Reads every file once. After a bad one, unless `skip_bad`, it reads on only to name the others in `problems`."""
    faults = []
    for bag in track(bags, "Scoring"):
        slides = []
        for files in bag.slides.values():
            try:
                if isinstance(files, FileFault):
                    raise files
                if misfit := other_width(slide := read_slide(files), model):
                    raise FileFault(files.features, misfit)
                slides.append(slide)
            except FileFault as fault:
                # A copy, without the frames' arrays or the advice, which is about benchmark files.
                faults.append(FileFault(fault.path, fault.cause, fault.detail))
        if len(slides) == len(bag.slides) and (skip_bad or not faults):
            yield bag, slides
    report_faults(faults, problems)


class Scorer:
    def __init__(self, ensemble: Ensemble, patients: Patients, on_scored: OnScored | None) -> None:
        self.ensemble, self.patients, self.on_scored = ensemble, patients, on_scored
        self.exposures = [Exposure(patients.run, model.planned["fold"], model.record) for model in ensemble]
        self.rows: list[dict[str, Any]] = []
        # Plain numbers: small tensors that outlive a bag would pin its memory in the heap.
        self.predictions: list[list[list[float]]] = []

    def add(self, bag: NewBag, slides: Sequence[Slide]) -> None:
        stored = [as_stored(slide) for slide in slides]
        outputs = [Output(o.logits, embedding=o.embedding) for o in (model.output(stored) for model in self.ensemble)]
        try:
            predictions = [model.prediction(o).tolist() for model, o in zip(self.ensemble, outputs, strict=True)]
        except InputError as error:
            raise InputError(f"{bag.id}: {error}") from None
        names, digests = self.patients.in_run(bag.slides), [facts_of(slide).features_digest for slide in slides]
        met = [how for exposure in self.exposures if (how := exposure.to(names, digests))]
        seen = "features" if "features" in met else "patient" if met else "no" if bag.patient else "unknown"
        self.predictions.append(predictions)
        self.rows.append(
            {"id": bag.id, "patient": bag.patient, "slides": len(slides), "seen": seen, "seen_by": len(met)}
        )
        if self.on_scored:
            self.on_scored(bag.id, outputs)

    def frame(self) -> pd.DataFrame:
        ensemble, classes, rows = self.ensemble, self.ensemble.classes, pd.DataFrame(self.rows)
        keys = ["features", "aggregator"]
        if len(ensemble) == 1:
            keys += ["fold", "seed"] + ["draw"] * self.patients.run.few_shot
        predictions = torch.tensor(self.predictions, dtype=torch.float64)
        mean = predictions.mean(1)
        spread = predictions.std(1) if len(ensemble) > 1 else torch.full_like(mean, torch.nan)
        columns = {key: ensemble[0].planned.get(key) for key in keys} | {"id": rows.id, "patient": rows.patient}
        if classes:
            columns["predicted"] = [classes[index] for index in mean.argmax(1).tolist()]
        columns |= dict(zip([f"p_{name}" for name in classes] or ["risk"], mean.T.numpy(), strict=True))
        columns |= dict(zip([f"sd_{name}" for name in classes or ["risk"]], spread.T.numpy(), strict=True))
        return pd.DataFrame(columns).assign(
            slides=rows.slides, models=len(ensemble), seen=rows.seen, seen_by=rows.seen_by
        )
