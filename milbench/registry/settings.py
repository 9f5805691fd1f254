"""An aggregator's keyword arguments are its settings, checked against their annotations."""

import inspect
import json
import re
from annotationlib import Format
from collections.abc import Mapping
from typing import Any, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic_core import to_json

from milbench.core import Aggregator, Task
from milbench.errors import InputError, suggest

REQUIRED = inspect.Parameter.empty


def default_settings(cls: type[Aggregator]) -> dict[str, Any]:
    signature = inspect.signature(cls.__init__, annotation_format=Format.STRING)
    parameters = list(signature.parameters.values())[3:]  # after self, in_dim and task
    return {p.name: p.default for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


def resolve_settings(name: str, cls: type[Aggregator], given: Mapping[str, Any]) -> dict[str, Any]:
    """The defaults, overridden by the given values in the types that the annotations ask for."""
    settings = default_settings(cls)
    try:
        annotations = get_type_hints(cls.__init__, include_extras=True)
    except NameError as error:
        raise InputError(f"{name}: the annotations of its settings cannot be read: {error}.") from error
    problems = []
    for key, value in given.items():
        if key not in settings:
            problems.append(f"{name} has no setting '{key}'. {suggest(key, settings)}")
            continue
        try:
            settings[key] = _convert(value, annotations.get(key, Any))
        except ValidationError as error:
            settings[key] = None
            problems.append(f"{name}: the setting '{key}' cannot be {value!r}. {error.errors()[0]['msg']}.")
    problems += [f"{name} needs the setting '{key}'." for key, value in settings.items() if value is REQUIRED]
    if problems:
        raise InputError(*problems)
    return settings


def build(name: str, cls: type[Aggregator], in_dim: int, task: Task, given: Mapping[str, Any]) -> Aggregator:
    if not isinstance(task, Task):
        raise InputError(f"task must be a Task, such as milbench.Classification(2), not {task!r}.")
    settings = resolve_settings(name, cls, given)
    try:
        model = cls(in_dim, task, **settings)
    except Exception as error:
        cause = error if isinstance(error, ValueError) else repr(error)
        raise InputError(f"{name} cannot be built: {cause}.") from error
    if empty := [key for key, weight in model.named_parameters() if weight.numel() == 0]:
        raise InputError(f"{name} cannot be built: a size of 0 leaves {empty[0]} empty.")
    return model


def _convert(value: Any, annotation: Any) -> Any:
    adapter = TypeAdapter(tuple[annotation], config=ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False))
    try:
        return adapter.validate_python((value,))[0]
    except ValidationError:
        if type(value) is not int:
            raise
        # YAML reads a choice such as "2021" as a number.
        return adapter.validate_python((str(value),))[0]


def as_json(settings: Mapping[str, Any]) -> dict[str, Any]:
    """As records store them, and the same in every process."""

    def described(value: Any) -> str:
        return re.sub(r" at 0x\w+", "", repr(value))

    return json.loads(to_json(settings, fallback=described, inf_nan_mode="strings"))
