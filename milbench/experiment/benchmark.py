"""What a benchmark file may say."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, fields
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, TypeAdapter, ValidationError, model_validator

from milbench.core import Recipe
from milbench.data.spec import AnyCase, DataSpec, OneOrMore, Section, SplitSpec, Text
from milbench.errors import some, suggest
from milbench.experiment import grids

RECIPE = TypeAdapter(Recipe)


def override_recipe(recipe: Recipe, overrides: Mapping[str, Any]) -> Recipe:
    return RECIPE.validate_python(asdict(recipe) | dict(overrides))


def _typed_override(key: str, value: Any) -> Any:
    try:
        return getattr(override_recipe(Recipe(), {key: value}), key)
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(
            f"{key} cannot be {value!r}. " * bool(first["loc"]) + first["msg"].removeprefix("Value error, ")
        ) from None


def _typed_overrides(overrides: dict[str, Any]) -> dict[str, Any]:
    known = [field.name for field in fields(Recipe)]
    if unknown := [key for key in overrides if key not in known]:
        raise ValueError(" ".join(f"Unknown key '{key}'. {suggest(key, known)}" for key in unknown))
    return {
        key: grids.each_value(key, value, partial(_typed_override, key))
        for key, value in overrides.items()
        if value is not None or key in ("clip", "patience")  # for these, null means none
    }


def _typed_shots(value: Any) -> Any:
    if type(value) is not int or value < 1:
        raise ValueError(f"a number of slides is a whole number above 0, not {value!r}")
    return value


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
        if not isinstance(entry, dict):
            return entry
        return {"label": entry["name"]} | {key: grids.each_value(key, entry[key], lambda value: value) for key in entry}

    @property
    def settings(self) -> dict[str, Any]:
        return self.model_extra or {}


class Compute(Section):
    device: Annotated[Literal["auto", "cpu", "cuda"], AnyCase] = "auto"
    threads: int = Field(default=1, ge=1)
    trials_per_gpu: Annotated[int, Field(ge=1, le=100)] | Literal["auto"] = "auto"
    checkpoint_seconds: float = Field(default=60, ge=0)


class External(DataSpec):
    own_ids: bool = False  # its patient ids have nothing to do with those of the training cohort


def _check_outcome_keys(task: str, data: DataSpec) -> None:
    if task == "survival":
        if not data.time or bool(data.event) == bool(data.censored):
            raise ValueError(
                "Survival needs data.time, and exactly one of data.event (a column where 1 means the event "
                "happened) and data.censored (a column where 1 means it did not)."
            )
        if data.classes or data.unit == "slide":
            raise ValueError("Survival is scored per patient, and takes no data.classes.")
    elif data.time or data.event or data.censored:
        raise ValueError(f"data.time, data.event and data.censored are for survival, not {task}.")


class Dataset(Section):
    task: Annotated[Literal["classification", "grading", "survival"], AnyCase]
    data: DataSpec
    splits: SplitSpec = SplitSpec()

    @model_validator(mode="after")
    def _fits_the_task(self) -> Self:
        _check_outcome_keys(self.task, self.data)
        return self


class FewShot(Section):
    target: Dataset
    shots: Annotated[Any, AfterValidator(lambda value: grids.each_value("shots", value, _typed_shots))] = 20
    draws: int = Field(default=1, ge=1)
    train: Overrides = Field(default_factory=dict)
    own_ids: bool = False

    @property
    def stated(self) -> dict[str, Any]:
        return {"shots": self.shots} | {f"fewshot.train.{key}": value for key, value in self.train.items()}

    @model_validator(mode="after")
    def _needs_no_validation(self) -> Self:
        if _is_tuned(self.stated) or self.train.get("patience"):
            raise ValueError("adaptation has no validation labels, so it can neither tune nor stop early.")
        return self


class Benchmark(Dataset):
    name: Text
    seeds: Annotated[list[Annotated[int, Field(ge=0)]], Field(min_length=1)] = [0]
    train: Overrides = Field(default_factory=dict)
    selection: Annotated[Literal["validation_loss", "best_test_score"], AnyCase] = "validation_loss"
    aggregators: Annotated[list[AggregatorSpec], OneOrMore, Field(min_length=1)]
    plugins: Annotated[list[Path], OneOrMore] = []
    external: dict[Text, External] = {}
    fewshot: FewShot | None = None
    reuse: Annotated[list[Text], OneOrMore] = []
    reference: Text | None = None
    quoted: Path | None = None
    compute: Compute = Compute()
    notes: Annotated[list[Text], OneOrMore] = []

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("seeds lists a seed twice.")
        labels = Counter(entry.label for entry in self.aggregators)
        if twice := [label for label, n in labels.items() if n > 1]:
            raise ValueError(f"aggregators lists {some(twice)} more than once. Give each entry its own `label`.")
        if self.reference and self.reference.partition(" (")[0] not in labels and self.reference not in labels:
            raise ValueError(f"reference: there is no aggregator '{self.reference}'. {suggest(self.reference, labels)}")
        tuned = any(_is_tuned(entry.settings | self.train | entry.train) for entry in self.aggregators)
        if tuned and self.selection != "validation_loss":
            raise ValueError("Tuning needs a validation part, and selection: best_test_score has none.")
        if self.fewshot and self.external:
            raise ValueError("A few-shot benchmark takes no external cohorts.")
        if self.fewshot and (self.task == "survival") != (self.fewshot.target.task == "survival"):
            raise ValueError("Few-shot adaptation cannot cross between survival and the other tasks.")
        for name, external in self.external.items():
            try:
                _check_outcome_keys(self.task, external)
            except ValueError as error:
                raise ValueError(f"external.{name}: {error}") from None
        return self


def _is_tuned(settings: Mapping[str, Any]) -> bool:
    return any(grids.kind_of(value) == grids.TUNE for value in settings.values())
