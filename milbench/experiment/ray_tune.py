"""Schedules trials with Ray Tune. The only module that imports Ray."""

import io
import logging
import os
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Any
from unittest.mock import patch

from milbench.experiment.benchmark import Compute
from milbench.experiment.hardware import usable_cores
from milbench.experiment.plan import Trial
from milbench.experiment.progress import Progress
from milbench.experiment.trial import Job, attempt

# Ray reads some of these when it is imported.
ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this keeps every listener on loopback
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, Ray would upload the working directory
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",  # a run resumes from the records, never from Tune's state
}
REFUSED_BY_TUNE = ("TUNE_RESULT_DIR", "RAY_AIR_LOCAL_CACHE_DIR")
LONGEST_TEMP_ROOT = 30  # Ray's sockets lie below it, and their paths are limited to 107 bytes
SECONDS_BETWEEN_REPORTS = 1.0


@contextmanager
def local_ray(cores: int, gpus: int) -> Iterator[Path]:
    """A private Ray instance that contacts no other host. Gives a folder that lasts as long."""
    root = gettempdir() if len(os.fsencode(gettempdir())) <= LONGEST_TEMP_ROOT else "/tmp"
    # Ray makes its own folder world-writable, so it goes inside a private one.
    with (
        patch.dict(os.environ, ENVIRONMENT),
        TemporaryDirectory(dir=root, prefix="", ignore_cleanup_errors=True) as folder,
    ):
        for name in REFUSED_BY_TUNE:
            os.environ.pop(name, None)
        import ray

        if ray.is_initialized():  # the calling program runs its own
            yield Path(folder)
            return
        try:
            # The API server probes cloud metadata addresses even with usage statistics off, and no setting stops
            # it. The constant matters if the calling program imported Ray first. Both fail loudly if Ray changes.
            with (
                patch("ray._private.node.Node.start_api_server"),
                patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
            ):
                ray.init(
                    address="local",
                    num_cpus=cores,
                    num_gpus=gpus,
                    include_dashboard=False,
                    object_store_memory=200 * 2**20,
                    log_to_driver=False,
                    logging_level=logging.CRITICAL,
                    _temp_dir=f"{folder}/r",
                )
            yield Path(folder)
        finally:
            ray.shutdown()


def schedule(job: Job, trials: Sequence[Trial], compute: Compute, progress: Progress) -> None:
    """Starts the trials in order, as many at a time as the cores or GPUs allow."""
    import torch

    gpus = torch.cuda.device_count() if trials[0].identity["device"] == "cuda" else 0
    slots = min(usable_cores() // compute.threads, gpus * compute.trials_per_gpu or len(trials), len(trials))
    # Ray rounds shares to four digits; rounding up would leave one trial fewer on each card.
    share = {"cpu": compute.threads, "gpu": 10_000 // compute.trials_per_gpu / 10_000 if gpus else 0}
    with redirect_stdout(io.StringIO()), warnings.catch_warnings(), local_ray(slots * compute.threads, gpus) as folder:
        warnings.simplefilter("ignore", FutureWarning)
        from ray import tune

        logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
        tune.Tuner(
            tune.with_resources(tune.with_parameters(_trainable, job=job, trials=trials), share),
            param_space={"index": tune.grid_search(list(range(len(trials))))},
            # Without a limit on concurrent trials, Tune starts them in a shuffled order.
            tune_config=tune.TuneConfig(reuse_actors=True, max_concurrent_trials=slots),
            run_config=tune.RunConfig(
                name="trials", storage_path=str(folder / "tune"), verbose=0, callbacks=[_callback(trials, progress)]
            ),
        ).fit()
    # After Ctrl-C, Tune returns as if all were well.
    if progress.done < len(trials):
        raise KeyboardInterrupt


def _trainable(config: dict[str, int], job: Job, trials: Sequence[Trial]) -> dict[str, Any]:
    from ray import tune

    reported, reached = 0.0, 0

    def on_epoch(epoch: int) -> None:
        nonlocal reported, reached
        reached = epoch
        if time.monotonic() - reported >= SECONDS_BETWEEN_REPORTS:
            tune.report({"epoch": epoch})
            reported = time.monotonic()

    on_epoch(0)
    failure = attempt(job, trials[config["index"]], on_epoch)
    return {"epoch": reached, "failure": failure}


def _callback(planned: Sequence[Trial], progress: Progress) -> Any:
    from ray import tune

    class Relay(tune.Callback):  # type: ignore[misc]
        def on_trial_result(self, trial: Any, result: dict[str, Any], **_: Any) -> None:
            progress.advance(planned[trial.config["index"]], result["epoch"])

        def on_trial_complete(self, trial: Any, **_: Any) -> None:
            progress.finish(planned[trial.config["index"]], trial.last_result["failure"])

        def on_trial_error(self, trial: Any, **_: Any) -> None:
            progress.finish(planned[trial.config["index"]], "its worker died, perhaps for lack of memory")

        def __reduce__(self) -> tuple[Any, ...]:
            return tune.Callback, ()  # Tune pickles its callbacks, and a live display cannot be

    return Relay()
