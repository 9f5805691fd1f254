"""A trained model, as stored in a record: safetensors and JSON."""

from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import Tensor

from milbench.core import Aggregator, Task
from milbench.data.dataset import Standardisation
from milbench.errors import InputError
from milbench.experiment.records import PREDICTIONS, WEIGHTS, Record, Records
from milbench.registry import build, default_settings
from milbench.registry.settings import as_json
from milbench.tasks import Classification, Grading, Survival

TASKS = {task.name: task for task in (Classification, Grading, Survival)}


@dataclass
class Trained:
    module: Aggregator
    task: Task  # with its class names or time bins
    standardisation: Standardisation | None
    record: Record


def pack_weights(module: Aggregator, standardisation: Standardisation | None) -> bytes:
    weights = {f"model.{name}": tensor for name, tensor in module.state_dict().items()}
    if standardisation:
        weights |= {f"standardisation.{name}": tensor for name, tensor in standardisation._asdict().items()}
    # Copies, since safetensors refuses weights that share memory.
    return save({name: tensor.to("cpu", copy=True).contiguous() for name, tensor in weights.items()})


def whole_record(out: Path, name: str) -> Record:
    record = Records(out).read(name, (PREDICTIONS, WEIGHTS))
    if record is None:
        raise InputError(f"The record {Records(out).folder / name} is missing or damaged. Run the benchmark again.")
    return record


def restore(out: Path, record: Record, cls: type[Aggregator], device: str) -> Trained:
    """In evaluation mode. It leaves torch's random generator as it was."""
    identity = record["identity"]
    task = TASKS[identity["task"]](**record["task"])
    # Defaults need not be JSON values, so they come from the code where they still read the same.
    defaults = as_json(default_settings(cls))
    changed = {
        key: value for key, value in identity["settings"].items() if key not in defaults or defaults[key] != value
    }
    with torch.random.fork_rng([]):
        module = build(identity["aggregator"], cls, record["in_dim"], task, changed)
    groups: dict[str, dict[str, Tensor]] = {"model": {}}
    for key, tensor in load_file(Records(out).folder / record["hash"] / WEIGHTS, device).items():
        group, _, name = key.partition(".")
        groups.setdefault(group, {})[name] = tensor
    try:
        module.load_state_dict(groups["model"])
    except RuntimeError as error:
        raise InputError(f"The stored weights no longer fit the code of {identity['aggregator']}: {error}") from None
    standardisation = Standardisation(**groups["standardisation"]) if "standardisation" in groups else None
    return Trained(module.to(device).eval(), task, standardisation, record)
