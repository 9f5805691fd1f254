"""Output paths, checked before any work: none replaces an input or a run's file."""

from collections.abc import Sequence
from pathlib import Path

from milbench.data.feature_folder import SUFFIXES
from milbench.errors import InputError, some
from milbench.experiment.manifest import MANIFEST
from milbench.reporting.write import RESULT_FILES

RUN_ENTRIES = {*RESULT_FILES, MANIFEST, "trials", "checkpoints"}


def destination(given: str | Path | None, suffixes: Sequence[str], inputs: Sequence[Path | None]) -> Path | None:
    if given is None:
        return None
    path = Path(given).expanduser().resolve()
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise InputError(f"{given} must be a file that ends in {some(suffixes)}.")
    for folder in path.parents:
        if folder.is_file():
            raise InputError(f"{given} cannot be written: {folder} is a file.")
        if path.relative_to(folder).parts[0].lower() in RUN_ENTRIES and (folder / MANIFEST).is_file():
            raise InputError(f"{given} belongs to the run in {folder}. Choose another name.")
    for source in filter(Path.exists, filter(None, inputs)):
        if path.exists() and path.samefile(source):
            raise InputError(f"{given} is an input. Choose another name.")
        places = (path, Path(given).expanduser().absolute().parent.resolve())  # a feature file may be a link
        if path.suffix.lower() in SUFFIXES and any(place.is_relative_to(source.resolve()) for place in places):
            raise InputError(f"{given} lies in the feature folder {source}, where it would pass for a slide.")
    return path
