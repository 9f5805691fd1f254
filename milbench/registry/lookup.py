"""Aggregators arrive through entry points, plugin files, or `register` in the user's own program."""

import hashlib
import sys
import traceback
from collections.abc import Sequence
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from milbench.core import Aggregator, Task
from milbench.core.aggregator import REGISTERED
from milbench.errors import InputError, suggest
from milbench.registry.settings import build

PLUGIN_PREFIX = "_milbench_plugin_"


@cache
def installed() -> tuple[EntryPoint, ...]:
    return tuple(entry_points(group="milbench.aggregators"))


class Registry:
    """The aggregators in reach of one benchmark. A broken one matters only to those who ask for it."""

    def __init__(self, plugins: Sequence[Path] = ()) -> None:
        self.broken_plugins: list[str] = []
        self._plugin_modules: set[str] = set()
        for path in plugins:
            try:
                self._plugin_modules.add(_import_plugin(Path(path).resolve()))
            except (Exception, SystemExit) as error:
                self.broken_plugins.append(f"The plugin {path} failed to import: {_describe(error, Path(path))}")

    def names(self) -> list[str]:
        return sorted({point.name for point in installed()} | {name for name in REGISTERED if self._defined(name)})

    def get(self, name: str) -> type[Aggregator]:
        loaded = [_load(point) for point in installed() if point.name == name]
        classes = list(dict.fromkeys(loaded + self._defined(name)))
        if not classes:
            unknown = f"Unknown aggregator '{name}'. {suggest(name, self.names())}"
            raise InputError(" ".join([unknown, *self.broken_plugins]))
        if len(classes) > 1:
            places = " and ".join(f"{cls.__name__} in {_home(cls)}" for cls in classes)
            raise InputError(f"The aggregator name '{name}' is taken twice, by {places}. Rename one.")
        return classes[0]

    def _defined(self, name: str) -> list[type[Aggregator]]:
        return [
            cls
            for (module, _), cls in REGISTERED.get(name, {}).items()
            if module in self._plugin_modules or not module.startswith(PLUGIN_PREFIX)
        ]


def create(name: str, *, in_dim: int, task: Task, **settings: Any) -> Aggregator:
    """Builds a registered aggregator as a plain torch module."""
    return build(name, Registry().get(name), in_dim, task, settings)


def is_findable(name: str, cls: type[Aggregator]) -> bool:
    """Whether another process would find it by name, given the same plugin files."""
    return cls.__module__.startswith(PLUGIN_PREFIX) or any(point.name == name for point in installed())


def _load(point: EntryPoint) -> type[Aggregator]:
    try:
        loaded = point.load()
    except (Exception, SystemExit) as error:
        raise InputError(f"The aggregator '{point.name}' ({point.value}) failed to import: {error!r}") from error
    # An entry point may name the class, or just the module that registers it.
    for candidate in (loaded, *REGISTERED.get(point.name, {}).values()):
        if isinstance(candidate, type) and issubclass(candidate, Aggregator):
            return candidate
    raise InputError(f"The entry point '{point.name}' ({point.value}) is not a subclass of milbench.Aggregator.")


def _import_plugin(path: Path) -> str:
    source = path.read_bytes()
    # Named by content, so that an edited file is imported afresh in a process that lives on.
    name = PLUGIN_PREFIX + hashlib.sha256(bytes(path) + source).hexdigest()[:16]
    if name not in sys.modules:
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))  # for the modules beside it
        spec = spec_from_file_location(name, path)
        if spec is None:
            raise ImportError("a plugin must be a .py file")
        module = sys.modules[name] = module_from_spec(spec)
        vars(module)["__source__"] = source  # trials are named after this, whatever becomes of the file
        try:
            # Python's bytecode cache would miss an edit of the same length made within a second.
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return name


def _describe(error: BaseException, path: Path) -> str:
    lines = [
        frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path.resolve())
    ]
    return f"{type(error).__name__}: {error}" + (f" (line {lines[-1]})" if lines else "")


def _home(cls: type) -> str:
    return getattr(sys.modules.get(cls.__module__), "__file__", None) or cls.__module__
