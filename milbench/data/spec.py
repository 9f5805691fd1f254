"""The `data` and `splits` sections of a benchmark file."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

BARCODE = "tcga_barcode"
NONE = "none"


def _as_text(value: Any) -> Any:
    return str(value).strip() if isinstance(value, str | int | float | Path) else value


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Text = Annotated[str, BeforeValidator(_as_text), Field(min_length=1)]
Share = Annotated[float, Field(ge=0, le=1)]
AnyCase = BeforeValidator(_lower)
OneOrMore = BeforeValidator(_as_list)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Simulation(Section):
    """The size of a simulated cohort."""

    patients: int = Field(default=300, ge=1, le=100_000)
    patches: tuple[Annotated[int, Field(ge=1)], Annotated[int, Field(le=1_000_000)]] = (40, 100)
    width: int = Field(default=32, ge=2, le=8192)
    sites: int = Field(default=4, ge=1)
    lesion_share: tuple[Share, Share] = (0.02, 0.06)  # of a slide's patches
    faint_lesions: Share = 0.12  # the patients whose lesion barely shows, so that no method can be perfect
    seed: int = Field(default=0, ge=0)

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.patches[0] > self.patches[1]:
            raise ValueError("patches must be [fewest, most]")
        return self


class DataSpec(Section):
    root: Path = Path()
    features: Annotated[dict[Text, Text], Field(min_length=1)]
    labels: Annotated[list[Text], OneOrMore, Field(min_length=1)]
    slide_table: Text | None = None  # lists each patient's slides, when `labels` has a row per patient
    slide: Text = "slide_id"
    label: Text = "label"
    classes: Annotated[list[Text], Field(min_length=2)] | None = None
    time: Text | None = None
    event: Text | None = None
    censored: Text | None = None
    patient: Text | None = None
    site: Text | None = None
    unit: Annotated[Literal["slide", "patient"] | None, AnyCase] = None
    allow_missing: int = Field(default=0, ge=0)
    standardize: bool = False
    simulated: Simulation | None = None
    source: Path | None = None

    def path(self, name: str) -> Path:
        return self.root / os.path.expanduser(name)  # noqa: PTH111  # Path's fails on a name such as ~old

    @field_validator("features", mode="before")
    @classmethod
    def _named_after_folder(cls, value: Any) -> Any:
        return value if isinstance(value, dict | list | None) else {Path(str(value)).name or "features": value}

    @field_validator("patient", "site")
    @classmethod
    def _keyword(cls, value: str | None) -> str | None:
        return value.lower() if value and value.lower() in (BARCODE, NONE) else value


class SplitSpec(Section):
    folds: int = Field(default=5, ge=2, le=1000)
    by: Annotated[Literal["patient", "site"], AnyCase] = "patient"
    seed: int = Field(default=0, ge=0)
    files: Text | None = None
    ids: Annotated[Literal["slide", "patient"] | None, AnyCase] = None
    test_file: Text = "test.csv"
    leaks: Annotated[Literal["stop", "drop", "keep"], AnyCase] = "stop"

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if self.files and (both := {"folds", "by"} & self.model_fields_set):
            raise ValueError(f"`files` fixes the folds, so `{min(both)}` cannot be given with it")
        return self
