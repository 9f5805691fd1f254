"""A study to its trials, each named by all that decides its result."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from milbench.core import Recipe
from milbench.data.cohort import Cohort
from milbench.data.splits import Fold
from milbench.experiment.hardware import choose_device
from milbench.experiment.study import Method, Study
from milbench.files import digest
from milbench.registry.fingerprint import fingerprint
from milbench.training.runtime import choose_precision

STEP_OVERHEAD = 100  # the fixed cost of a step, in patches


@dataclass(frozen=True)
class Trial:
    hash: str
    identity: dict[str, Any]  # what the hash covers
    encoder: str
    label: str
    name: str
    settings: dict[str, Any]
    recipe: Recipe
    fold: int
    seed: int
    epoch_cost: float  # in arbitrary units, to order trials and guess the time left

    def __str__(self) -> str:
        return f"{self.label} ({self.encoder}, fold {self.fold}, seed {self.seed})"


def plan_trials(study: Study) -> list[Trial]:
    benchmark, cohort = study.benchmark, study.cohort
    device = choose_device(benchmark.compute)
    code = {cls: fingerprint(cls) for cls in {method.cls for method in study.methods}}
    sizes = {encoder: cohort.bag_sizes(encoder) for encoder in cohort.encoders}
    data = {
        (encoder, fold.number): _data_identity(cohort, encoder, fold)
        for encoder in cohort.encoders
        for fold in study.splits.folds
    }
    trials = []
    for method in study.methods:
        precision = choose_precision(method.recipe.precision, device, sizes[method.encoder])
        recipe = replace(method.recipe, precision=precision)
        common = {
            "aggregator": method.name,
            "settings": method.settings,
            "train": asdict(recipe),
            "task": benchmark.task,
            "selection": benchmark.selection,
            "standardize": benchmark.data.standardize,
            "device": device,
            "threads": benchmark.compute.threads,
            "code": code[method.cls],
        }
        for fold in study.splits.folds:
            cost = _epoch_cost(method, [sizes[method.encoder][index] for index in fold.train])
            for seed in benchmark.seeds:
                identity = common | data[method.encoder, fold.number] | {"fold": fold.number, "seed": seed}
                row = (method.encoder, method.label, method.name, method.settings)
                trials.append(Trial(digest(identity), identity, *row, recipe, fold.number, seed, cost))
    return trials


def longest_first(trials: list[Trial]) -> list[Trial]:
    """Each hash once: two rows may well ask for the same trial."""
    unique = {trial.hash: trial for trial in trials}
    return sorted(unique.values(), key=lambda trial: -trial.epoch_cost * trial.recipe.epochs)


def _data_identity(cohort: Cohort, encoder: str, fold: Fold) -> dict[str, str]:
    slides = cohort.encoders[encoder]
    used = [cohort.samples[index] for index in sorted({*fold.train, *fold.val, *fold.test})]
    return {
        "split": digest([[cohort.samples[index][:2] for index in part] for part in fold.parts.values()]),
        "labels": digest([cohort.task.state(), [sample.outcome for sample in used]]),
        "features": digest([[slides[slide].facts.content for slide in sample.slides] for sample in used]),
    }


def _epoch_cost(method: Method, bag_sizes: list[int]) -> float:
    patches = 0 if method.has_frozen_stage else sum(bag_sizes)
    return max(method.parameters, 100_000) * (patches + STEP_OVERHEAD * len(bag_sizes))
