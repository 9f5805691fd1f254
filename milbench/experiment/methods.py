"""A benchmark's aggregators, with every grid spelt out."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from milbench.core import Aggregator, Recipe, Task
from milbench.data.cohort import Cohort
from milbench.data.spec import DataSpec
from milbench.data.values import are_numbers
from milbench.errors import InputError, some, suggest
from milbench.experiment import grids
from milbench.experiment.benchmark import AggregatorSpec, Benchmark, override_recipe
from milbench.registry import build, resolve_settings

TRAIN = "train."


class Variant(NamedTuple):
    """One point of an entry's grids."""

    entry: AggregatorSpec
    cls: type[Aggregator]
    swept: dict[str, Any]  # the values that set this row apart
    tuned: dict[str, Any]  # the values that set it apart from the row's other candidates
    given: dict[str, Any]
    settings: dict[str, Any]  # with the defaults
    train: dict[str, Any]


class Method(NamedTuple):
    variant: Variant
    encoder: str
    recipe: Recipe
    parameters: int
    wrapped: frozenset[type[Aggregator]]  # other aggregators inside this one


def chosen_entries(entries: Sequence[AggregatorSpec], only: Sequence[str]) -> list[AggregatorSpec]:
    known = [key for entry in entries for key in (entry.label, entry.name)]
    if unknown := [key for key in only if key not in known]:
        raise InputError(*(f"--only: the benchmark has no aggregator '{k}'. {suggest(k, known)}" for k in unknown))
    return [entry for entry in entries if not only or entry.label in only or entry.name in only]


def stated(benchmark: Benchmark, entry: AggregatorSpec) -> dict[str, Any]:
    """An entry's settings and, with a prefix, the overrides of its recipe."""
    return entry.settings | {TRAIN + key: value for key, value in (benchmark.train | entry.train).items()}


def variants(benchmark: Benchmark, entry: AggregatorSpec, cls: type[Aggregator]) -> Iterator[Variant]:
    everything = stated(benchmark, entry)
    for swept in grids.combinations(everything, grids.GRID):
        for tuned in grids.combinations(everything, grids.TUNE):
            point = everything | swept | tuned
            given = {key: point[key] for key in entry.settings}
            train = {key.removeprefix(TRAIN): value for key, value in point.items() if key not in given}
            yield Variant(entry, cls, swept, tuned, given, resolve_settings(entry.name, cls, given), train)


def built(variant: Variant, in_dim: int, task: Task, data: DataSpec) -> Aggregator:
    model = build(variant.entry.name, variant.cls, in_dim, task, variant.given)
    if model.needs_class_order and not (task.time_to_event or data.classes or are_numbers(task.label_names())):
        raise InputError(
            f"{variant.entry.label} singles out a class, so it needs the order of {some(task.label_names(), 20)}: "
            "list them as data.classes, the negative first."
        )
    return model


def method_for(variant: Variant, cohort: Cohort, encoder: str, data: DataSpec) -> Method:
    model = built(variant, cohort.width(encoder), cohort.task, data)
    try:
        recipe = override_recipe(model.recipe(cohort.task), variant.train)
    except Exception as error:
        raise InputError(f"{variant.entry.label} has no valid recipe: {' '.join(str(error).split())}") from error
    wrapped = frozenset(type(part) for part in model.modules() if isinstance(part, Aggregator) and part is not model)
    return Method(variant, encoder, recipe, sum(parameter.numel() for parameter in model.parameters()), wrapped)
