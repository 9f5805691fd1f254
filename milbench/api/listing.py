"""`list`: the registry."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from milbench.console import warn
from milbench.errors import InputError
from milbench.registry import Registry, build, default_settings
from milbench.registry.settings import REQUIRED
from milbench.tasks import Classification

IN_DIM = 1024


def aggregators(plugins: Sequence[str | Path] = ()) -> pd.DataFrame:
    """Name, paper, settings, and parameters at width 1,024 with two classes. A broken one gets a warning."""
    registry = Registry([Path(path) for path in plugins])
    for message in registry.broken_plugins:
        warn(message)
    rows = []
    for name in registry.names():
        try:
            cls = registry.get(name)
            defaults = default_settings(cls)
            parameters = None
            if not any(value is REQUIRED for value in defaults.values()):
                parameters = sum(p.numel() for p in build(name, cls, IN_DIM, Classification(2), {}).parameters())
        except InputError as error:
            warn(str(error))
            continue
        settings = {key: "(required)" if value is REQUIRED else value for key, value in defaults.items()}
        rows.append((name, cls.paper, parameters, settings))
    return pd.DataFrame(rows, columns=["name", "paper", "parameters", "settings"], dtype=object)
