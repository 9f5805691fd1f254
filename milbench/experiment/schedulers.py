"""What runs trials: this process, or Ray Tune."""

from collections.abc import Sequence
from functools import partial
from typing import Protocol

from milbench.experiment.benchmark import Compute
from milbench.experiment.hardware import Hardware, local_hardware
from milbench.experiment.job import Job, attempt
from milbench.experiment.plan import Trial
from milbench.experiment.progress import Progress
from milbench.experiment.trial import run_trial


class Scheduler(Protocol):
    def hardware(self) -> Hardware: ...

    def warm_up(self, trials: int) -> None:
        """Starts the workers, which then load their libraries while the caller goes on."""

    def run(self, job: Job, trials: Sequence[Trial], progress: Progress) -> None:
        """Tells `progress` how each trial ends."""


class InProcess:
    def __init__(self, compute: Compute) -> None:
        self.compute = compute

    def hardware(self) -> Hardware:
        return local_hardware(self.compute)

    def warm_up(self, trials: int) -> None:
        pass

    def run(self, job: Job, trials: Sequence[Trial], progress: Progress) -> None:
        for trial in trials:
            progress.advance(trial, 0)
            failure = attempt(run_trial, job, trial, partial(progress.advance, trial))
            progress.finish(trial, failure.message if failure else "")
