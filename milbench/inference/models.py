"""Trained models, run as their trials ran them."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from milbench.core import Output
from milbench.data.dataset import BagDataset
from milbench.data.feature_readers import Slide
from milbench.data.store import StoredSlide
from milbench.errors import InputError
from milbench.experiment.manifest import Planned
from milbench.experiment.trained import Trained
from milbench.training.embedding import forward_with_embedding
from milbench.training.feed import Feed
from milbench.training.runtime import has_bfloat16, isolated

Array = Tensor | NDArray[Any]


def as_stored(slide: Slide) -> StoredSlide:
    return StoredSlide(torch.as_tensor(slide.features), None if slide.coords is None else torch.as_tensor(slide.coords))


@dataclass
class Model(Trained):
    """One trial's model. Call it on raw features: it standardises them as its training did."""

    planned: Planned
    device: str

    def __repr__(self) -> str:
        return f"Model({self.planned['aggregator']!r}, {self.name})"

    @property
    def name(self) -> str:
        draw = f"_draw{self.planned['draw']}" if "draw" in self.record["identity"] else ""
        return f"fold{self.planned['fold']}_seed{self.planned['seed']}{draw}"

    @cached_property
    def precision(self) -> str:
        identity = self.record["identity"]
        # Emulated bfloat16 is slow, and another kind of device cannot repeat the trial's rounding anyway.
        as_trained = self.device == identity["device"] or has_bfloat16(self.device)
        return identity["train"]["precision"] if as_trained else "float32"

    def runtime(self, threads: int | None = None) -> AbstractContextManager[None]:
        return isolated(0, threads or self.record["identity"]["threads"], self.device)

    def __call__(self, features: Array, coords: Array | None = None) -> Output:
        slide = StoredSlide(torch.as_tensor(features), None if coords is None else torch.as_tensor(coords).float())
        if slide.features.shape[1:] != (self.record["in_dim"],) or not len(slide.features):
            raise InputError(f"The model reads [patches, {self.record['in_dim']}], not {list(slide.features.shape)}.")
        with self.runtime():
            return self.output([slide], per_patch=True)

    @torch.no_grad()
    def output(self, slides: Sequence[StoredSlide], per_patch: bool = False) -> Output:
        """Of the slides as one bag. Call it within `runtime`."""
        feed = Feed(
            self.module, BagDataset([slides], self.device, standardisation=self.standardisation), self.precision
        )
        with feed.precision():
            if feed.encoded and not per_patch:
                return feed.forward(0)
            return forward_with_embedding(self.module, feed.bags[0])

    def prediction(self, output: Output) -> Tensor:
        """Class probabilities, or a risk, as float64 on the CPU."""
        if not (logits := output.logits.cpu().double()).isfinite().all():
            raise InputError(f"The output of {self} is not finite. Are the features from the same encoder?")
        return self.task.predict(logits)


class Ensemble(list[Model]):
    """The models of one row of a run's table: one for each fold, seed and draw."""

    @property
    def classes(self) -> tuple[str, ...]:
        """Empty for survival."""
        task = self[0].task
        return () if task.time_to_event else tuple(task.label_names())

    def predict(self, features: Array, coords: Array | None = None) -> Tensor:
        """One bag's class probabilities, or its risk, averaged over the models."""
        return torch.stack([model.prediction(model(features, coords)) for model in self]).mean(0)
