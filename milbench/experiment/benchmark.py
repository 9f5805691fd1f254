"""What a benchmark file may say."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, TypeAdapter, ValidationError, model_validator

from milbench.core import Recipe
from milbench.data.spec import AnyCase, DataSpec, OneOrMore, Section, SplitSpec, Text
from milbench.errors import some, suggest

RECIPE = TypeAdapter(Recipe)


def override_recipe(recipe: Recipe, overrides: Mapping[str, Any]) -> Recipe:
    return RECIPE.validate_python(asdict(recipe) | dict(overrides))


def _typed_overrides(overrides: dict[str, Any]) -> dict[str, Any]:
    known = [field.name for field in fields(Recipe)]
    if unknown := [key for key in overrides if key not in known]:
        raise ValueError(" ".join(f"Unknown key '{key}'. {suggest(key, known)}" for key in unknown))
    try:
        recipe = override_recipe(Recipe(), overrides)
    except ValidationError as error:
        first = error.errors()[0]
        key = f"{first['loc'][0]} cannot be {first['input']!r}. " if first["loc"] else ""
        raise ValueError(key + first["msg"].removeprefix("Value error, ")) from None
    return {key: getattr(recipe, key) for key in overrides}


Overrides = Annotated[dict[str, Any], AfterValidator(_typed_overrides)]


class AggregatorSpec(Section):
    """Every other key is one of the aggregator's settings."""

    model_config = ConfigDict(extra="allow")

    name: Text
    label: Text
    train: Overrides = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _labelled(cls, entry: Any) -> Any:
        entry = {"name": entry} if isinstance(entry, str) else entry
        if isinstance(entry, dict) and "name" not in entry:
            raise ValueError("write an aggregator as a name, or as {name: ptcmil, clusters: 5}")
        return {"label": entry["name"]} | entry if isinstance(entry, dict) else entry

    @property
    def settings(self) -> dict[str, Any]:
        return self.model_extra or {}


class Compute(Section):
    device: Annotated[Literal["auto", "cpu", "cuda"], AnyCase] = "auto"
    threads: int = Field(default=1, ge=1)
    trials_per_gpu: int = Field(default=1, ge=1)


class Benchmark(Section):
    name: Text
    task: Annotated[Literal["classification", "grading", "survival"], AnyCase]
    data: DataSpec
    splits: SplitSpec = SplitSpec()
    seeds: Annotated[list[Annotated[int, Field(ge=0)]], OneOrMore, Field(min_length=1)] = [0]
    train: Overrides = Field(default_factory=dict)
    selection: Annotated[Literal["validation_loss", "best_test_score"], AnyCase] = "validation_loss"
    aggregators: Annotated[list[AggregatorSpec], OneOrMore, Field(min_length=1)]
    plugins: Annotated[list[Path], OneOrMore] = []
    compute: Compute = Compute()
    notes: Annotated[list[Text], OneOrMore] = []

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        data = self.data
        if self.task == "survival":
            if not data.time or bool(data.event) == bool(data.censored):
                raise ValueError(
                    "Survival needs data.time, and exactly one of data.event (a column where 1 means the event "
                    "happened) and data.censored (a column where 1 means it did not)."
                )
            if data.classes or data.unit == "slide":
                raise ValueError("Survival is scored per patient, and takes no data.classes.")
        elif data.time or data.event or data.censored:
            raise ValueError(f"data.time, data.event and data.censored are for survival, not {self.task}.")
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("seeds lists a seed twice.")
        if twice := [label for label, n in Counter(entry.label for entry in self.aggregators).items() if n > 1]:
            raise ValueError(f"aggregators lists {some(twice)} more than once. Give each entry its own `label`.")
        return self
