"""Schedules trials with Ray Tune, on this machine or on a cluster. The only module that imports Ray."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, chdir, contextmanager
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import torch

from milbench.console import say
from milbench.errors import InputError, count
from milbench.experiment import worker
from milbench.experiment.benchmark import Compute
from milbench.experiment.hardware import Hardware, local_hardware, usable_cores
from milbench.experiment.job import Job, log_failure
from milbench.experiment.placement import waves
from milbench.experiment.plan import Trial
from milbench.experiment.progress import Progress
from milbench.experiment.ray_startup import Startup, cluster, local_ray
from milbench.interrupts import terminate_as_interrupt

RETRIES = 2  # after a worker's death; a trial that raises is not retried
TRIALS_PER_TUNER = 1000  # Tune keeps every trial that it has run
SECONDS_BETWEEN_CHECKS = 10


@contextmanager
def session(startup: AbstractContextManager[Startup]) -> Iterator[None]:
    with startup as (start, folder):
        import ray

        if ray.is_initialized():  # the calling program runs its own
            yield
            return
        try:
            # Ray puts the working directory first on its workers' import path.
            with chdir(folder):
                start(ray)
            with terminate_as_interrupt():  # Ray has just installed a handler that aborts
                yield
        finally:
            ray.shutdown()


class RayTune:
    """Ray runs from the first need of it until `stack` closes."""

    def __init__(self, compute: Compute, address: str | None, stack: ExitStack) -> None:
        self.compute, self.address, self.stack = compute, address, stack
        self.device = "cpu"

    def hardware(self) -> Hardware:
        if self.address is None:
            found = local_hardware(self.compute)
            self.device = found.device
            return found
        self.stack.enter_context(session(cluster(self.address)))
        has_gpus = any(node["Resources"].get("GPU") for node in self._nodes())
        self.device = "cuda" if self.compute.device == "cuda" or (self.compute.device == "auto" and has_gpus) else "cpu"
        self._require_room()
        nodes = self._on_every_node(worker.hardware, self.device)
        if blind := [name for name, found in nodes.items() if found is None]:
            raise InputError(f"Ray counts a GPU on {blind[0]}, but torch sees none there.")
        return Hardware(self.device, all(found.bfloat16 for found in nodes.values()))

    def warm_up(self, trials: int) -> None:
        if self.address is None:
            gpus = torch.cuda.device_count() if self.device == "cuda" else 0
            self.stack.enter_context(session(local_ray(min(usable_cores(), trials * self.compute.threads), gpus)))

    def run(self, job: Job, trials: Sequence[Trial], progress: Progress) -> None:
        from ray import cloudpickle

        self._require_room()
        folder = Path(mkdtemp(dir=job.store.path.parent))
        for name, item in {worker.JOB: job.for_workers(), **{trial.hash: trial for trial in trials}}.items():
            (folder / name).write_bytes(cloudpickle.dumps(item))
        if self.address:
            examples = list({trial.identity["aggregator"]: trial.hash for trial in trials}.values())
            found = self._on_every_node(worker.obstacle, folder, examples)
            if obstacles := [f"The node {node} cannot train: {cause}" for node, cause in found.items() if cause]:
                raise InputError(*obstacles)
        fit = partial(self._fit, job, folder, progress)
        crowded_out = [trial for per_card, wave in self._waves(folder, trials) for trial in fit(wave, per_card)]
        if crowded_out:
            say(f"Trying {count(len(crowded_out), 'trial')} again with a whole GPU each.")
            fit(crowded_out, 1, last_try=True)

    def _nodes(self) -> list[dict[str, Any]]:
        """Those that could hold a trial."""
        import ray

        needs = {"CPU": self.compute.threads, "GPU": self.device == "cuda"}
        alive = [node for node in ray.nodes() if node["Alive"]]
        return [node for node in alive if all(node["Resources"].get(name, 0) >= need for name, need in needs.items())]

    def _require_room(self) -> None:
        # Ray would wait for ever.
        if not self._nodes():
            request = count(self.compute.threads, "core") + " and a GPU" * (self.device == "cuda")
            raise InputError(f"A trial needs {request}, which no node of the Ray cluster has.")

    def _on_every_node(self, function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        tasks = {}
        for node in self._nodes():
            pinned = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            task = ray.remote(function).options(num_cpus=0, scheduling_strategy=pinned)
            tasks[f"{node['NodeManagerAddress']} ({node['NodeID'][:6]})"] = task.remote(*arguments)
        results = {}
        for name, task in tasks.items():
            try:
                results[name] = ray.get(task)
            except ray.exceptions.RayError as error:
                raise InputError(f"The node {name} cannot run milbench: {str(error).splitlines()[-1]}") from None
        return results

    def _core_slots(self) -> int:
        return sum(int(node["Resources"]["CPU"]) // self.compute.threads for node in self._nodes())

    def _gpus(self) -> int:
        return sum(int(node["Resources"].get("GPU", 0)) for node in self._nodes())

    def _waves(self, folder: Path, trials: Sequence[Trial]) -> list[tuple[int, list[Trial]]]:
        """Trials by how many share a GPU; 0 on a CPU."""
        import ray

        if self.device == "cpu":
            return [(0, list(trials))]
        examples = {(trial.planned["features"], trial.title): trial.hash for trial in trials}
        asked = self.compute.trials_per_gpu
        if asked == "auto":
            # One process measures them all: starting CUDA takes far longer than a step.
            measure = ray.remote(num_gpus=1, max_calls=1, max_retries=0)(worker.measure)
            try:
                fitting = ray.get(measure.remote(folder, list(examples.values())))
            except ray.exceptions.RayError:  # a trial will meet the cause, and report it
                fitting = [1] * len(examples)
        else:
            fitting = [asked] * len(examples)
        sharing = dict(zip(examples, fitting, strict=True))
        return waves(trials, lambda t: sharing[t.planned["features"], t.title], self._gpus(), self._core_slots())

    def _fit(
        self, job: Job, folder: Path, progress: Progress, trials: Sequence[Trial], per_card: int, last_try: bool = False
    ) -> list[Trial]:
        """Starts the trials in order. Gives those that ran out of GPU memory."""
        from ray import tune

        scheduler, by_hash = self, {trial.hash: trial for trial in trials}
        crowded_out: list[Trial] = []
        room = 0 if last_try else 1 / max(per_card, 1)  # with none, no features stay on the card

        class Relay(tune.Callback):  # type: ignore[misc]
            checked = time.monotonic()

            def on_trial_result(self, trial: Any, result: dict[str, Any], **_: Any) -> None:
                progress.advance(by_hash[trial.config["trial"]], result["epoch"])

            def on_trial_complete(self, trial: Any, **_: Any) -> None:
                if trial.last_result["gpu_memory"] and not last_try:
                    crowded_out.append(by_hash[trial.config["trial"]])
                    progress.postpone(crowded_out[-1])
                else:
                    progress.finish(by_hash[trial.config["trial"]], trial.last_result["failure"])

            def on_trial_error(self, trial: Any, **_: Any) -> None:
                ours = by_hash[trial.config["trial"]]
                cause = f"its worker died {RETRIES + 1} times, perhaps for lack of memory"
                progress.finish(ours, log_failure(job.out, ours, cause, str(trial.get_error())).message)

            def on_step_end(self, **_: Any) -> None:
                if scheduler.address and time.monotonic() - self.checked > SECONDS_BETWEEN_CHECKS:
                    self.checked = time.monotonic()
                    scheduler._require_room()

            def __reduce__(self) -> tuple[Any, ...]:
                return tune.Callback, ()  # Tune pickles its callbacks, and a live display cannot be

        def trainable(config: dict[str, str]) -> dict[str, Any]:
            from ray import tune

            return worker.work(folder, config["trial"], room, tune.report)

        # Ray rounds shares to four digits; rounding up would leave one trial fewer on each card.
        request = {"cpu": self.compute.threads, "gpu": per_card and 10_000 // per_card / 10_000}
        logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
        for start in range(0, len(trials), TRIALS_PER_TUNER):
            batch = [trial.hash for trial in trials[start : start + TRIALS_PER_TUNER]]
            slots = min(self._core_slots(), self._gpus() * per_card or len(batch), len(batch))
            tune.Tuner(
                tune.with_resources(trainable, request),
                param_space={"trial": tune.grid_search(batch)},
                # Without a limit on concurrent trials, Tune starts them in a shuffled order.
                tune_config=tune.TuneConfig(reuse_actors=True, max_concurrent_trials=slots),
                run_config=tune.RunConfig(
                    name="trials",
                    storage_path=mkdtemp(dir=folder),
                    verbose=0,
                    callbacks=[Relay()],
                    failure_config=tune.FailureConfig(max_failures=RETRIES),
                ),
            ).fit()
        return crowded_out
