"""A study to its trials, each named by all that decides its result."""

import hashlib
import os
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal

from milbench.core import Aggregator, Recipe
from milbench.data.cohort import Cohort
from milbench.data.splits import Fold
from milbench.errors import count
from milbench.experiment import grids
from milbench.experiment.benchmark import override_recipe
from milbench.experiment.hardware import Hardware
from milbench.experiment.manifest import Planned
from milbench.experiment.methods import Method, stated
from milbench.experiment.study import Study
from milbench.experiment.transfer import draw_shots
from milbench.files import digest
from milbench.registry.fingerprint import fingerprint, own_code
from milbench.registry.settings import as_json
from milbench.training.adaptation import ADAPTATION
from milbench.training.runtime import choose_precision

STEP_OVERHEAD = 100  # the fixed cost of a step, in patches
SOURCE, TARGET = "", "\0target"  # keys among the external cohorts, which no user can write


@dataclass(frozen=True)
class Trial:
    kind: Literal["train", "adapt", "score"]
    planned: Planned
    identity: dict[str, Any]  # what the hash covers
    settings: dict[str, Any]
    recipe: Recipe
    cohort: str  # SOURCE, TARGET or an external cohort's name
    parts: Fold  # positions in that cohort
    epoch_cost: float  # in arbitrary units, to order trials and guess the time left

    @property
    def hash(self) -> str:
        return self.planned["hash"]

    @property
    def parent(self) -> str | None:
        return self.identity.get("parent")

    @property
    def title(self) -> str:
        planned = self.planned
        tuned = f" with {grids.describe(planned['tuned'])}" if planned["tuned"] else ""
        purpose = {"train": "", "adapt": " adapted", "score": f" on {self.cohort}"}[self.kind]
        return planned["aggregator"] + tuned + purpose

    def __str__(self) -> str:
        planned = self.planned
        draw = f", draw {planned['draw']}" if self.kind == "adapt" else ""
        return f"{self.title} ({planned['features']}, fold {planned['fold']}, seed {planned['seed']}{draw})"


def cohorts_of(study: Study) -> dict[str, Cohort]:
    return {SOURCE: study.cohort, **study.externals} | ({TARGET: study.target.cohort} if study.target else {})


def plan_trials(study: Study, hardware: Hardware) -> list[Trial]:
    planner = _Planner(study, hardware)
    trials = []
    for method in study.methods:
        for position, fold in enumerate(study.splits.folds):
            for seed in study.benchmark.seeds:
                trained = planner.training(method, fold, seed)
                trials += [trained, *planner.scorings(method, trained), *planner.adaptations(method, trained, position)]
    return trials


def longest_first(trials: list[Trial]) -> list[Trial]:
    """Each hash once: two rows may well ask for the same trial."""
    unique = {trial.hash: trial for trial in trials}
    return sorted(unique.values(), key=lambda trial: -trial.epoch_cost * trial.recipe.epochs)


class _Planner:
    def __init__(self, study: Study, hardware: Hardware) -> None:
        self.study, self.hardware, self.cohorts = study, hardware, cohorts_of(study)
        self.code = {cls: fingerprint(cls) for cls in {method.variant.cls for method in study.methods}}
        self.own_code: Callable[[type[Aggregator]], str] = cache(own_code)  # type: ignore[assignment]
        self.content = cache(lambda path: hashlib.sha256(path.read_bytes()).hexdigest())
        self.sizes = cache(lambda cohort, encoder: self.cohorts[cohort].bag_sizes(encoder))
        self.identities: dict[tuple[Any, ...], dict[str, str]] = {}

    def training(self, method: Method, fold: Fold, seed: int) -> Trial:
        benchmark, variant = self.study.benchmark, method.variant
        recipe = self._with_precision(method.recipe, SOURCE, method.encoder)
        identity = {
            "aggregator": variant.entry.name,
            "settings": as_json(variant.settings),
            "train": asdict(recipe),
            "task": benchmark.task,
            "selection": benchmark.selection,
            "standardize": benchmark.data.standardize,
            "device": self.hardware.device,
            "threads": benchmark.compute.threads,
            "code": self.code[variant.cls],
            "inputs": self.inputs(method),
            "fold": fold.number,
            "seed": seed,
        } | self._data(SOURCE, method.encoder, fold)
        candidates = grids.size(
            {key: value for key, value in stated(benchmark, variant.entry).items() if key in variant.tuned}
        )
        budget = f" (tuned: {count(candidates, 'candidate')})" if variant.tuned else ""
        planned = Planned(
            hash=(name := digest(identity)),
            features=method.encoder,
            aggregator=_label(variant.entry.label, variant.swept) + budget,
            entry=variant.entry.label,
            swept=variant.swept,
            tuned=variant.tuned,
            fold=fold.number,
            seed=seed,
            draw=0,
            cohort="",
            trained=name,
            in_table=self.study.target is None,
        )
        return Trial(
            "train", planned, identity, variant.settings, recipe, SOURCE, fold, self._cost(method, SOURCE, fold.train)
        )

    def scorings(self, method: Method, trained: Trial) -> Iterator[Trial]:
        for name, cohort in self.study.externals.items():
            parts = Fold(trained.parts.number, [], [], list(range(len(cohort.samples))))
            identity = trained.identity | {"parent": trained.hash} | self._data(name, method.encoder, parts)
            planned = trained.planned.copy()
            planned.update({"hash": digest(identity), "cohort": name})
            cost = self._cost(method, name, parts.test) / 3
            yield Trial(
                "score", planned, identity, trained.settings, replace(trained.recipe, epochs=1), name, parts, cost
            )

    def adaptations(self, method: Method, trained: Trial, position: int) -> Iterator[Trial]:
        fewshot, target = self.study.benchmark.fewshot, self.study.target
        if fewshot is None or target is None:
            return
        fold = target.splits.folds[position]
        for swept in grids.combinations(fewshot.stated, grids.GRID):
            point = fewshot.stated | swept
            shots = point.pop("shots")
            overrides = {key.removeprefix("fewshot.train."): value for key, value in point.items()}
            recipe = self._with_precision(override_recipe(ADAPTATION, overrides), TARGET, method.encoder)
            for draw in range(fewshot.draws):
                drawn = draw_shots(target.cohort, fold.train, shots, [target.spec.splits.seed, fold.number, draw])
                parts = Fold(fold.number, drawn, [], fold.test)
                own = {"train": asdict(recipe), "task": target.spec.task, "selection": "last_epoch", "draw": draw}
                identity = trained.identity | own | {"parent": trained.hash} | self._data(TARGET, method.encoder, parts)
                planned = trained.planned.copy()
                planned.update({"hash": digest(identity), "fold": fold.number, "draw": draw, "in_table": True})
                planned.update({"aggregator": _label(planned["aggregator"], swept), "swept": planned["swept"] | swept})
                yield Trial(
                    "adapt",
                    planned,
                    identity,
                    trained.settings,
                    recipe,
                    TARGET,
                    parts,
                    self._cost(method, TARGET, drawn),
                )

    def inputs(self, method: Method) -> list[str]:
        """Digests of the aggregators that this one wraps, and of the files that its settings name."""
        values = method.variant.settings.values()
        files = [Path(value) for value in values if isinstance(value, str | Path) and os.path.isfile(value)]  # noqa: PTH113
        return sorted(map(self.own_code, method.wrapped)) + [self.content(path) for path in files if path.is_absolute()]

    def _with_precision(self, recipe: Recipe, cohort: str, encoder: str) -> Recipe:
        return replace(
            recipe, precision=choose_precision(recipe.precision, self.hardware.bfloat16, self.sizes(cohort, encoder))
        )

    def _data(self, name: str, encoder: str, fold: Fold) -> dict[str, str]:
        key = (name, encoder, fold.number, tuple(fold.train) if name == TARGET else ())
        if key not in self.identities:
            cohort = self.cohorts[name]
            slides = cohort.encoders[encoder]
            used = [cohort.samples[index] for index in sorted({*fold.train, *fold.val, *fold.test})]
            self.identities[key] = {
                "split": digest([[cohort.samples[index][:2] for index in part] for part in fold.parts.values()]),
                "labels": digest([cohort.task.state(), [sample.outcome for sample in used]]),
                "features": digest([[slides[slide].facts.content for slide in sample.slides] for sample in used]),
            }
        return self.identities[key]

    def _cost(self, method: Method, cohort: str, indices: list[int]) -> float:
        sizes = self.sizes(cohort, method.encoder)
        patches = 0 if method.variant.cls.has_frozen_stage() else sum(sizes[index] for index in indices)
        return max(method.parameters, 100_000) * (patches + STEP_OVERHEAD * len(indices))


def _label(label: str, swept: dict[str, Any]) -> str:
    return f"{label} ({grids.describe(swept)})" if swept else label
