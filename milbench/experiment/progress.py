"""Trials done, trials running and time left: live on a terminal, a line per trial elsewhere."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from types import TracebackType
from typing import Self

from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from milbench.console import console, say
from milbench.experiment.plan import Trial

SHOWN_RUNNING = 12


@dataclass
class Pace:
    """What has been seen of one row's trials."""

    epoch_cost: float
    epochs_allowed: int
    waiting: int = 0
    finished: int = 0
    finished_epochs: int = 0
    timed_epochs: int = 0
    seconds: float = 0.0

    @property
    def expected_epochs(self) -> float:
        return self.finished_epochs / self.finished if self.finished else self.epochs_allowed


class Progress:
    def __init__(self, trials: Sequence[Trial], on_success: Callable[[Trial], None]) -> None:
        self.total, self.done, self.on_success = len(trials), 0, on_success
        self.failures: dict[str, str] = {}
        self.running: dict[str, tuple[Trial, int, float]] = {}  # with its epoch, and when that was reported
        self.paces = {(t.planned["features"], t.title): Pace(t.epoch_cost, t.recipe.epochs) for t in trials}
        for trial in trials:
            self._pace(trial).waiting += 1
        self.slots = 1
        self.live = Live(
            console=console, get_renderable=self._render, refresh_per_second=2, transient=True, redirect_stdout=False
        )

    def __enter__(self) -> Self:
        if console.is_terminal:
            self.live.start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.live.stop()

    def advance(self, trial: Trial, epoch: int) -> None:
        """Epoch 0 is the start."""
        pace, now = self._pace(trial), time.monotonic()
        if trial.hash in self.running:
            _, before, then = self.running[trial.hash]
            pace.timed_epochs += max(epoch - before, 0)
            pace.seconds += now - then
        else:
            pace.waiting -= 1
        self.running[trial.hash] = (trial, epoch, now)
        self.slots = max(self.slots, len(self.running))

    def postpone(self, trial: Trial) -> None:
        del self.running[trial.hash]
        self._pace(trial).waiting += 1

    def drop(self, trial: Trial) -> None:
        self._pace(trial).waiting -= 1
        self.total -= 1

    def finish(self, trial: Trial, failure: str) -> None:
        if trial.hash not in self.running:
            self.advance(trial, 0)
        _, epochs, _ = self.running.pop(trial.hash)
        self.done += 1
        if failure:
            self.failures[trial.hash] = failure
            say(f"Failed: {trial}: {failure}")
            return
        self._pace(trial).finished += 1
        self._pace(trial).finished_epochs += epochs
        if not console.is_terminal:
            say(f"Finished {trial}. {self.status()}")
        self.on_success(trial)

    def status(self) -> str:
        failed = f" ({len(self.failures)} failed)" if self.failures else ""
        left = self.seconds_left()
        estimate = "estimating the time left" if left is None else f"about {timedelta(seconds=round(left))} left"
        return f"{self.done}/{self.total} trials done{failed}, {len(self.running)} running, {estimate}"

    def seconds_left(self) -> float | None:
        timed_cost = sum(pace.timed_epochs * pace.epoch_cost for pace in self.paces.values())
        if not timed_cost:
            return None
        seconds_per_cost = sum(pace.seconds for pace in self.paces.values()) / timed_cost

        def seconds(pace: Pace, epochs: float) -> float:
            return epochs * (
                pace.seconds / pace.timed_epochs if pace.timed_epochs else seconds_per_cost * pace.epoch_cost
            )

        running = [(self._pace(trial), epoch) for trial, epoch, _ in list(self.running.values())]
        under_way = [seconds(pace, max(pace.expected_epochs - epoch, 1)) for pace, epoch in running]
        waiting = sum(seconds(pace, pace.waiting * pace.expected_epochs) for pace in self.paces.values())
        return max([(sum(under_way) + waiting) / self.slots, *under_way])

    def _pace(self, trial: Trial) -> Pace:
        return self.paces[trial.planned["features"], trial.title]

    def _render(self) -> Group:
        running = list(self.running.values())[:SHOWN_RUNNING]
        lines = [f"  {trial}: epoch {epoch} of at most {trial.recipe.epochs}" for trial, epoch, _ in running]
        return Group(Text("\n".join([self.status(), *lines])), ProgressBar(self.total, self.done, width=50))
