"""Reads a benchmark file, the files that it extends, and the overrides of the command line."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from milbench.data.spec import DataSpec, Simulation, SplitSpec
from milbench.errors import InputError, suggest
from milbench.experiment import grids
from milbench.experiment.benchmark import Benchmark, Compute, Dataset, External, FewShot
from milbench.experiment.yaml_text import MOST_BYTES, parse_yaml

SUBSECTIONS: dict[str, type[BaseModel]] = {
    "data": DataSpec,
    "simulated": Simulation,
    "splits": SplitSpec,
    "compute": Compute,
    "fewshot": FewShot,
    "target": Dataset,
}
# Giving one of these takes back what an earlier file said of the others.
EXCLUSIVE = {
    "files": ("folds", "by"),
    "folds": ("files",),
    "by": ("files",),
    "event": ("censored",),
    "censored": ("event",),
}

HOME = "\0home"  # the default data.root: the folder of the first file that names features
Overrides = Sequence[str] | Mapping[str, Any]


def load_benchmark(path: Path, data: Path | None = None, overrides: Overrides = ()) -> Benchmark:
    """`overrides` are dotted keys with values, as a mapping or as `key=value` texts."""
    raw = _read(path, ())
    for key, value in overrides.items() if isinstance(overrides, Mapping) else map(_parse_override, overrides):
        for part in reversed(key.split(".")):
            value = {part: value}
        raw = _merge(raw, _anchored(_tidy(value), Path.cwd(), ()), ())
    root = {"root": Path(os.path.expanduser(data)).resolve()} if data else {}
    for section in (_inside(raw, "data"), _inside(raw, "fewshot", "target", "data")):
        if home := section.pop(HOME, None):
            section["root"] = section.get("root") or home
        section.update(root)
    for external in _inside(raw, "external").values():
        if isinstance(external, dict):
            external.setdefault("root", _inside(raw, "data").get("root"))
    try:
        return Benchmark.model_validate(_without_blanks(raw))
    except ValidationError as error:
        raise InputError(*_explain(error, path)) from None


def _section(place: tuple[str, ...]) -> type[BaseModel] | None:
    """The keys that may stand at a place in the file; None where they are the user's own."""
    if place[:1] == ("external",) and len(place) == 2:
        return External
    if not place:
        return Benchmark
    parent = _section(place[:-1])
    return SUBSECTIONS.get(place[-1]) if parent and place[-1] in parent.model_fields else None


def _inside(raw: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        raw = raw.get(key) if isinstance(raw, dict) else None
    return raw if isinstance(raw, dict) else {}


def _parse_override(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals or not key:
        raise InputError(f"--set takes key=value, as in train.epochs=6, not '{text}'.")
    return key.strip(), parse_yaml(value, f"--set {key}")


def _read(path: Path, extending: tuple[Path, ...]) -> dict[str, Any]:
    if path.resolve() in extending:
        raise InputError(f"{path} extends itself.")
    try:
        with path.open("rb") as file:
            parsed = parse_yaml(file.read(MOST_BYTES + 1), str(path))
    except OSError as error:
        raise InputError(f"The benchmark file {path} cannot be read: {error.strerror}.") from error
    if not isinstance(parsed, dict):
        raise InputError(f"{path} is not a benchmark file: it needs the keys task, data and aggregators.")
    own = _tidy(parsed)
    return _inherit(own, path.resolve().parent, (*extending, path.resolve())) | {"name": own.get("name") or path.stem}


def _inherit(own: dict[str, Any], folder: Path, extending: tuple[Path, ...]) -> dict[str, Any]:
    bases = own.pop("extends", None) or []
    merged: dict[str, Any] = {}
    for base in bases if isinstance(bases, list) else [bases]:
        inherited = _read(folder / str(base), extending)
        merged = _merge(merged, inherited, ()) if merged else inherited
    if "features" in (data := _inside(own, "data")) and extending:
        data[HOME] = folder
    own = _anchored(own, folder, extending)
    return _merge(merged, own, ()) if merged else own


def _tidy(raw: dict[Any, Any], place: tuple[str, ...] = ()) -> dict[str, Any]:
    """Lower-cases the keys that are ours; those of `data.features` and `aggregators` are the user's."""
    tidied = {}
    for key, value in raw.items():
        name = str(key) if place == ("external",) else str(key).strip().lower()
        ours = _section((*place, name)) or name in ("train", "external")
        tidied[name] = _tidy(value, (*place, name)) if ours and isinstance(value, dict) else value
    return tidied


def _anchored(raw: dict[str, Any], folder: Path, extending: tuple[Path, ...]) -> dict[str, Any]:
    """Paths are relative to the file that states them."""

    def anchor(value: Any) -> Any:
        if isinstance(value, list):
            return [anchor(item) for item in value]
        return (folder / os.path.expanduser(str(value))).resolve() if isinstance(value, str | int | Path) else value

    for section in (raw, _inside(raw, "data"), *_inside(raw, "external").values()):
        for key in ("plugins", "quoted") if section is raw else ("root", "source"):
            if isinstance(section, dict) and key in section:
                section[key] = anchor(section[key])
    # A few-shot target is a benchmark file, or is written like one.
    if isinstance(target := _inside(raw, "fewshot").get("target"), str | Path | dict):
        own = target if isinstance(target, dict) else {"extends": target}
        whole, inherited = "extends" in own, _inherit(dict(own), folder, extending)
        kept = {key: value for key, value in inherited.items() if key in Dataset.model_fields or key in own}
        raw["fewshot"]["target"] = _Whole(kept) if whole else kept
    return raw


class _Whole(dict[str, Any]):
    """A section that replaces an earlier one, where a plain one would be merged into it."""


def _merge(base: Any, overlay: Any, place: tuple[str, ...]) -> Any:
    if not isinstance(overlay, dict) or isinstance(overlay, _Whole) or grids.kind_of(overlay):
        return overlay
    if place[-1:] == ("features",) and _section(place[:-1]):
        return overlay
    if place == ("aggregators",) and isinstance(base, list):
        return _patch_aggregators(base, overlay)
    merged = dict(base) if isinstance(base, dict) else {}
    if HOME in merged:
        overlay = overlay | {HOME: merged[HOME]}
    if _section(place):
        for withdrawn in (other for key in overlay if overlay[key] is not None for other in EXCLUSIVE.get(key, ())):
            merged.pop(withdrawn, None)
    return merged | {key: _merge(merged.get(key), value, (*place, key)) for key, value in overlay.items()}


def _patch_aggregators(entries: list[Any], patches: dict[Any, Any]) -> list[Any]:
    """A mapping from labels to settings changes those entries of the list."""
    entries = [entry if isinstance(entry, dict) else {"name": entry} for entry in entries]
    labels = [str(entry.get("label", entry.get("name"))) for entry in entries]
    for label, patch in patches.items():
        if str(label) not in labels:
            raise InputError(f"The benchmark has no aggregator '{label}' to change. {suggest(str(label), labels)}")
        position = labels.index(str(label))
        entries[position] = _merge(entries[position], patch, ("aggregators", str(label)))
    return entries


def _without_blanks(raw: dict[str, Any], place: tuple[str, ...] = ()) -> dict[str, Any]:
    """A known key with no value means its default."""
    section = _section(place)
    return {
        key: _without_blanks(value, (*place, key)) if isinstance(value, dict) else value
        for key, value in raw.items()
        if value is not None or not section or key not in section.model_fields
    }


def _explain(error: ValidationError, path: Path) -> list[str]:
    messages, misspelt = [], set()
    for found in sorted(error.errors(), key=lambda found: found["type"] == "missing"):
        place = tuple(map(str, found["loc"]))
        key = ".".join(place)
        if found["type"] == "extra_forbidden":
            hint = suggest(place[-1], (_section(place[:-1]) or Benchmark).model_fields)
            misspelt.add((place[:-1], hint))
            messages.append(f"Unknown key '{key}'. {hint}")
        elif found["type"] == "missing":
            if (place[:-1], f"Did you mean '{place[-1]}'?") not in misspelt:
                messages.append(f"The key '{key}' is required.")
        elif found["type"] == "value_error":
            messages.append(f"{key}: " * bool(key) + found["msg"].removeprefix("Value error, "))
        else:
            cause = "It must be a section of keys" if found["type"] == "model_type" else found["msg"]
            messages.append(f"{key} cannot be {found['input']!r:.60}. {cause}.")
    return [f"{path}: {message}" for message in messages]
