"""A benchmark suite for multiple-instance learning on whole-slide-image features."""

import time
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from milbench.api.checking import check as check
    from milbench.api.cleaning import clean as clean
    from milbench.api.initialising import init as init
    from milbench.api.listing import aggregators as aggregators
    from milbench.api.mapping import heatmap as heatmap
    from milbench.api.predicting import load as load
    from milbench.api.predicting import predict as predict
    from milbench.api.reporting import report as report
    from milbench.api.running import run as run
    from milbench.conformance import verify as verify
    from milbench.core import Aggregator as Aggregator
    from milbench.core import Bag as Bag
    from milbench.core import Output as Output
    from milbench.core import Recipe as Recipe
    from milbench.core import Target as Target
    from milbench.core import Task as Task
    from milbench.core import register as register
    from milbench.data.simulation import simulate as simulate
    from milbench.errors import InputError as InputError
    from milbench.registry import create as create
    from milbench.tasks import Classification as Classification
    from milbench.tasks import Grading as Grading
    from milbench.tasks import Survival as Survival

IMPORTED_AT = time.time()  # a file of ours that is newer may not hold the code that runs

# Names load on first use, so that `milbench --help` does not wait for torch.
_EXPORTS = {
    "api.checking": ["check"],
    "api.cleaning": ["clean"],
    "api.initialising": ["init"],
    "api.listing": ["aggregators"],
    "api.mapping": ["heatmap"],
    "api.predicting": ["load", "predict"],
    "api.reporting": ["report"],
    "api.running": ["run"],
    "conformance": ["verify"],
    "data.simulation": ["simulate"],
    "core": ["Aggregator", "Bag", "Output", "Recipe", "Target", "Task", "register"],
    "errors": ["InputError"],
    "registry": ["create"],
    "tasks": ["Classification", "Grading", "Survival"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'milbench' has no attribute {name!r}")
    return getattr(import_module(f"milbench.{_HOMES[name]}"), name)
