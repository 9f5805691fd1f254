"""Names the code that trains an aggregator, so that an edit invalidates its trials and no others."""

import ast
import sys
import sysconfig
import time
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, resolve_name
from pathlib import Path

from milbench import IMPORTED_AT
from milbench.core import Aggregator
from milbench.core.aggregator import REGISTERED
from milbench.errors import InputError
from milbench.files import digest
from milbench.registry.lookup import installed

PACKAGE = Path(__file__).parent.parent
LIBRARIES = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]
SHARED_CODE = {
    "task": ["core/bag.py", "core/task.py", "tasks/*.py"],
    "trainer": [
        "core/aggregator.py",
        "training/*.py",
        "data/dataset.py",
        "experiment/trial.py",
        "experiment/trained.py",
    ],
}
_first_seen: dict[Path, float] = {}


def fingerprint(cls: type[Aggregator]) -> dict[str, str]:
    """Digests of the aggregator with all that it imports, of the tasks, and of the trainer."""
    shared = {}
    for part, patterns in SHARED_CODE.items():
        paths = [path for pattern in patterns for path in sorted(PACKAGE.glob(pattern))]
        shared[part] = digest([_syntax(_running_source("milbench", path, IMPORTED_AT))[0] for path in paths])
    return {"aggregator": own_code(cls), **shared}


def _running_source(module: str, path: Path, loaded_by: float) -> bytes:
    """Refuses a file that was edited after it was loaded: its trials would be named after code that did not run."""
    if source := getattr(sys.modules.get(module), "__source__", None):
        return source
    since = IMPORTED_AT if module.partition(".")[0] == "milbench" else _first_seen.setdefault(path, loaded_by)
    if module in sys.modules and since < path.stat().st_mtime <= time.time():
        raise InputError(f"{path} was edited after this Python process loaded it. Start Python again.")
    return path.read_bytes()


def own_code(cls: type[Aggregator]) -> str:
    home = cls.__module__
    if _file(home) is None:
        raise InputError(f"{cls.__name__} must be defined in a file, so that its trials can be named by its code.")
    registered = {name for classes in REGISTERED.values() for module, name in classes if module == home}
    packages = {name.partition(".")[0] for name in [home, *(point.module for point in installed())]}
    texts: dict[str, str] = {}
    waiting = [home]
    while waiting:
        module = waiting.pop()
        if module in texts or (path := _file(module)) is None or not _is_method_code(module, path, packages):
            continue
        neighbours = frozenset(registered - {cls.__name__} if module == home else ())
        texts[module], imports = _syntax(_running_source(module, path, cls.defined_at), neighbours)
        package = module if path.name == "__init__.py" else module.rpartition(".")[0]
        waiting += [resolve_name(name, package) for name in imports if package or not name.startswith(".")]
    return digest([cls.__name__, sorted(texts.values())])


def _file(module: str) -> Path | None:
    """Imports nothing, yet also finds a module that a function will import later."""
    top, *inner = module.split(".")
    if loaded := getattr(sys.modules.get(module), "__file__", None):
        candidates = [Path(loaded)]
    elif top == "__main__" or (spec := _spec(top)) is None:
        candidates = []
    elif inner:
        places = [Path(folder, *inner) for folder in spec.submodule_search_locations or ()]
        candidates = [path for place in places for path in (place / "__init__.py", place.with_suffix(".py"))]
    else:
        candidates = [Path(spec.origin or "")]
    return next((path for path in candidates if path.suffix == ".py" and path.is_file()), None)


def _spec(name: str) -> ModuleSpec | None:
    try:
        return find_spec(name)
    except ValueError:  # loaded, but not from anywhere
        return None


def _is_method_code(module: str, path: Path, packages: set[str]) -> bool:
    if module.partition(".")[0] == "milbench":
        return module.startswith("milbench.nn")
    in_library = any(path.is_relative_to(folder) for folder in LIBRARIES) or "site-packages" in path.parts
    return module.partition(".")[0] in packages or not in_library


@cache
def _syntax(source: bytes, neighbours: frozenset[str] = frozenset()) -> tuple[str, list[str]]:
    """The code without comments, docstrings, layout or neighbouring aggregators that it never uses; and its imports."""
    tree = ast.parse(source)
    unused = [node for node in tree.body if isinstance(node, ast.ClassDef) and node.name in neighbours]
    while True:
        kept = [node for node in tree.body if node not in unused]
        mentioned = {node.id for node in _walk(kept) if isinstance(node, ast.Name)}
        if not any(node.name in mentioned for node in unused):
            break
        unused = [node for node in unused if node.name not in mentioned]
    tree.body = kept
    imports = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            node.body = node.body[1:]
        elif isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = "." * node.level + (node.module or "")
            imports += [base, *(f"{base}{'.' if node.module else ''}{alias.name}" for alias in node.names)]
    return ast.unparse(tree), imports


def _walk(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    return (inner for node in nodes for inner in ast.walk(node))
