"""A benchmark with its cohort, folds and aggregators, all checked. Nothing is trained before this succeeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from milbench.console import warn
from milbench.core import Aggregator, Recipe
from milbench.data.cohort import Cohort, load_cohort
from milbench.data.simulation import cached_simulation
from milbench.data.spec import DataSpec
from milbench.data.splits import Splits, make_splits
from milbench.data.survey import OnRead
from milbench.data.values import are_numbers
from milbench.errors import InputError, Problems, count, some, suggest
from milbench.experiment.benchmark import AggregatorSpec, Benchmark, override_recipe
from milbench.registry import Registry, build, resolve_settings


class Method(NamedTuple):
    """An aggregator as one row of the table uses it."""

    label: str
    name: str
    cls: type[Aggregator]
    encoder: str
    settings: dict[str, Any]
    recipe: Recipe
    parameters: int
    has_frozen_stage: bool


@dataclass(frozen=True)
class Study:
    benchmark: Benchmark
    cohort: Cohort
    splits: Splits
    methods: list[Method]


def check_benchmark(benchmark: Benchmark, only: Sequence[str] = (), on_read: OnRead | None = None) -> Study:
    """Raises one InputError with every problem that can be found."""
    problems = Problems()
    registry = Registry(benchmark.plugins)
    entries = []
    for entry in _chosen(benchmark.aggregators, only):
        with problems.collect():
            cls = registry.get(entry.name)
            entries.append((entry, cls, resolve_settings(entry.name, cls, entry.settings)))
    methods = []
    with problems.collect():
        data = located(benchmark.data)
        cohort = load_cohort(data, benchmark.task, problems, on_read)
        for encoder in cohort.encoders:
            for entry, cls, settings in entries:
                with problems.collect():
                    methods.append(_method(benchmark, cohort, encoder, entry, cls, settings))
        splits = Splits()
        with problems.collect():
            splits = make_splits(cohort, data, benchmark.splits, benchmark.selection == "validation_loss", problems)
        _check_missing(data, cohort, splits, problems)
    problems.raise_any()
    for message in registry.broken_plugins:
        warn(message)
    return Study(benchmark, cohort, splits, methods)


def located(data: DataSpec) -> DataSpec:
    if data.simulated:
        return data.model_copy(update={"root": cached_simulation(data.simulated)})
    return data


def _chosen(entries: Sequence[AggregatorSpec], only: Sequence[str]) -> list[AggregatorSpec]:
    known = [key for entry in entries for key in (entry.label, entry.name)]
    if unknown := [key for key in only if key not in known]:
        raise InputError(
            *(f"--only: the benchmark has no aggregator '{key}'. {suggest(key, known)}" for key in unknown)
        )
    return [entry for entry in entries if not only or entry.label in only or entry.name in only]


def _method(
    benchmark: Benchmark,
    cohort: Cohort,
    encoder: str,
    entry: AggregatorSpec,
    cls: type[Aggregator],
    settings: dict[str, Any],
) -> Method:
    task = cohort.task
    model = build(entry.name, cls, cohort.width(encoder), task, entry.settings)
    ordered = task.time_to_event or benchmark.data.classes or are_numbers(task.label_names())
    if model.needs_class_order and not ordered:
        raise InputError(
            f"{entry.label} singles out a class, so it needs the order of {some(task.label_names(), 20)}: "
            "list them as data.classes, the negative first."
        )
    recipe = override_recipe(model.recipe(task), benchmark.train | entry.train)
    parameters = sum(parameter.numel() for parameter in model.parameters())
    frozen = cls.encode is not Aggregator.encode
    return Method(entry.label, entry.name, cls, encoder, settings, recipe, parameters, frozen)


def _check_missing(data: DataSpec, cohort: Cohort, splits: Splits, problems: Problems) -> None:
    kinds = [
        (cohort.without_features, "row", f"without a file in {' or '.join(data.features.values())}"),
        (cohort.without_label, "row", "without a label"),
        (splits.unmatched, "split id", "not in the label table"),
    ]
    total = sum(len(found) for found, _, _ in kinds)
    if total > data.allow_missing:
        details = "; ".join(
            f"{count(len(found), noun)} {lack}: {some(found, 3)}" for found, noun, lack in kinds if found
        )
        problems.add(
            f"{details}. data.allow_missing is {data.allow_missing}; to go on without them, set it to {total}."
        )
