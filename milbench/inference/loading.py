"""Records to models."""

from collections.abc import Sequence
from pathlib import Path

from milbench.console import warn
from milbench.core import Aggregator
from milbench.errors import InputError, count, some
from milbench.experiment.cells import Cell
from milbench.experiment.hardware import local_device
from milbench.experiment.records import Record
from milbench.experiment.trained import restore, whole_record
from milbench.inference.models import Ensemble, Model
from milbench.inference.run_folder import RunFolder
from milbench.registry import Registry
from milbench.registry.fingerprint import own_code
from milbench.registry.lookup import installed


def load_models(run: RunFolder, cells: Sequence[Cell], plugins: Sequence[str | Path], device: str) -> Ensemble:
    """All of the cells' models, or none: a mean over fewer would pass for the whole ensemble's."""
    if missing := [f"fold {planned['fold']} seed {planned['seed']}" for planned, record in cells if record is None]:
        raise InputError(
            f"{cells[0].planned['aggregator']} lacks {len(missing)} of {count(len(cells), 'model')}: {some(missing)}. "
            "Run the benchmark again, or choose a finished one with --fold and --seed."
        )
    device = _usable(device)
    records = [whole_record(run.path, cell.planned["hash"]) for cell in cells]
    cls = _aggregator_class(run, records[0], plugins)
    return Ensemble(
        Model(**vars(restore(run.path, record, cls, device)), planned=cell.planned, device=device)
        for cell, record in zip(cells, records, strict=True)
    )


def _usable(device: str) -> str:
    if device not in ("auto", "cpu", "cuda"):
        raise InputError(f"The device is auto, cpu or cuda, not '{device}'.")
    return local_device(device)


def _aggregator_class(run: RunFolder, record: Record, plugins: Sequence[str | Path]) -> type[Aggregator]:
    name = record["identity"]["aggregator"]
    is_installed = any(point.name == name for point in installed())
    # The run's plugins are code, so they are run only when needed.
    stated = [] if is_installed else [run.path / path for path in run.benchmark.get("plugins", [])]
    try:
        cls = Registry([Path(path).expanduser() for path in plugins] or stated).get(name)
    except InputError as error:
        raise InputError(str(error) + " Name the file that defines it with --plugin." * (not is_installed)) from None
    if own_code(cls) != record["identity"]["code"]["aggregator"]:
        warn(f"The code of {name} has changed since it was trained, so its answers may differ from the run's.")
    return cls
