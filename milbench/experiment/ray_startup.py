"""How Ray is started or joined: quietly, privately, and without contacting any other host."""

import io
import logging
import os
import socket
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from tempfile import gettempdir
from typing import Any, NamedTuple
from unittest.mock import patch

from milbench.errors import InputError, first_line
from milbench.experiment.scratch import scratch_folder
from milbench.training.heap import WORKER_ENVIRONMENT

# Ray reads some of these when it is imported.
ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, Ray would upload the working directory
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # with its own, Tune waits ten seconds and then returns as if all were well
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",  # a run resumes from the records, never from Tune's state
}
ON_ONE_MACHINE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this keeps every listener on loopback
    "RAY_preload_python_modules": "milbench.experiment.worker,ray.tune",
}
REFUSED_BY_TUNE = ("TUNE_RESULT_DIR", "RAY_AIR_LOCAL_CACHE_DIR")
LONGEST_TEMP_ROOT = 22  # Ray's sockets lie below it, and their paths are limited to 107 bytes
QUIET: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.CRITICAL}


class Startup(NamedTuple):
    start: Callable[[Any], None]  # is given the `ray` module, which may be imported only now
    folder: Path


@contextmanager
def _environment(**more: str) -> Iterator[None]:
    with patch.dict(os.environ, ENVIRONMENT | more), redirect_stdout(io.StringIO()), warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        for name in REFUSED_BY_TUNE:
            os.environ.pop(name, None)
        yield


@contextmanager
def local_ray(cores: int, gpus: int) -> Iterator[Startup]:
    """A private Ray instance that listens on loopback and contacts no other host."""

    def start(ray: Any) -> None:
        # The API server probes cloud metadata addresses even with usage statistics off, and no setting stops
        # it. The constant matters if the calling program imported Ray first. Both fail loudly if Ray changes.
        with (
            patch("ray._private.node.Node.start_api_server"),
            patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        ):
            # Ray makes its own folder world-writable, so it goes inside a private one.
            sizes = {"num_cpus": cores, "num_gpus": gpus, "object_store_memory": 100 * 2**20}
            ray.init(address="local", include_dashboard=False, _temp_dir=str(folder / "r"), **sizes, **QUIET)

    root = Path(gettempdir() if len(os.fsencode(gettempdir())) <= LONGEST_TEMP_ROOT else "/tmp")
    import_path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
    with (
        _environment(**ON_ONE_MACHINE, **WORKER_ENVIRONMENT, PYTHONPATH=import_path),
        scratch_folder(root) as folder,
    ):
        yield Startup(start, folder)


@contextmanager
def cluster(address: str) -> Iterator[Startup]:
    def start(ray: Any) -> None:
        try:
            ray.init(address=address, runtime_env={"env_vars": WORKER_ENVIRONMENT}, **QUIET)
        except Exception as error:
            raise InputError(f"No Ray cluster can be joined at {address}: {first_line(error)}") from None

    if address != "auto":
        _require_listener(address)
    with _environment(), scratch_folder() as folder:
        yield Startup(start, folder)


def _require_listener(address: str) -> None:
    """Ray would go on trying for minutes."""
    host, _, port = address.rpartition(":")
    if "/" in host or not host or not port.isdecimal() or int(port) > 65535:
        raise InputError(f"--address takes host:port or auto, on a node of the cluster, not {address}.")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except OSError as error:
        raise InputError(f"No Ray cluster answers at {address}: {error}.") from None
