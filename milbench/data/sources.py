"""Where a benchmark's public files come from: the file that `data.source` names."""

from pathlib import Path, PureWindowsPath
from typing import Annotated

from pydantic import AfterValidator, Field, ValidationError

from milbench.data.spec import DataSpec, Section
from milbench.errors import InputError, some


def _inside(text: str) -> str:
    path = PureWindowsPath(text)  # knows both kinds of slash
    if path.anchor or ".." in path.parts or not path.parts:
        raise ValueError("must be a path inside the data folder")
    return text


Inside = Annotated[str, AfterValidator(_inside)]
Address = Annotated[str, Field(pattern=r"^https?://")]
Checksum = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class PublicTable(Section):
    url: Address
    sha256: Checksum


class PublicFeatures(Section):
    """A slide's file is at `url` + its id + `.pt`. The ids are those of `table`, and some have no file."""

    folder: Inside
    url: Address
    table: Inside
    files: int
    sha256: Checksum  # of the files' hexadecimal checksums, joined in order of slide id


class Source(Section):
    notice: str
    tables: dict[Inside, PublicTable]
    features: PublicFeatures | None = None


def read_source(path: Path) -> Source:
    try:
        return Source.model_validate_json(path.read_bytes())
    except OSError as error:
        raise InputError(f"data.source: {path} cannot be read: {error.strerror}.") from error
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{path} is not a list of sources: {some(first['loc'])}: {first['msg']}.") from error


def require_data(data: DataSpec, *needed: str) -> None:
    """Where a benchmark has a source, says how to get what is absent."""
    absent = [name for name in needed if not data.path(name).exists()]
    if not absent or not data.source:
        return
    source = read_source(data.source)
    offered = [data.path(name) for name in (*source.tables, *([source.features.folder] if source.features else []))]
    public = [name for name in absent if any(path.is_relative_to(data.path(name)) for path in offered)]
    private = [name for name in absent if name not in public]
    ways = f"Add --download to fetch {some(public)}, or give" if public else "Give"
    raise InputError(
        f"The data folder {data.root} lacks {some(absent)}. {ways} --data DIR, a folder that holds the data."
        + f" There is no public copy of {some(private)}." * bool(private)
    )
