"""Settings with several values: `{grid: [...]}` gives a row for each, `{tune: [...]}` lets each fold choose one."""

import math
from collections.abc import Callable, Iterator, Mapping
from itertools import product
from typing import Any

GRID, TUNE = "grid", "tune"


def kind_of(value: Any) -> str | None:
    return next(iter(value)) if isinstance(value, dict) and len(value) == 1 and value.keys() <= {GRID, TUNE} else None


def each_value(key: str, value: Any, convert: Callable[[Any], Any]) -> Any:
    """Converts a plain value, or each of a grid's."""
    if (kind := kind_of(value)) is None:
        return convert(value)
    if not isinstance(value[kind], list) or not value[kind]:
        raise ValueError(f"{key} needs a list of values, as in {{{kind}: [3, 5]}}")
    values = [convert(item) for item in value[kind]]
    if len(set(map(repr, values))) < len(values):
        raise ValueError(f"{key} lists a value twice")
    return {kind: values}


def size(settings: Mapping[str, Any]) -> int:
    return math.prod(len(value[kind]) for value in settings.values() if (kind := kind_of(value)))


def combinations(settings: Mapping[str, Any], kind: str) -> Iterator[dict[str, Any]]:
    """One empty combination if no setting is of this kind."""
    axes = {key: value[kind] for key, value in settings.items() if kind_of(value) == kind}
    return (dict(zip(axes, values, strict=True)) for values in product(*axes.values()))


def describe(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={value[kind] if (kind := kind_of(value)) else value}" for key, value in values.items())
