"""Finds what a plan still lacks, and has it trained: first the models, then the trials that start from them."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from milbench.console import say
from milbench.data.store import FeatureStore
from milbench.errors import count
from milbench.experiment.cells import choose, group_candidates
from milbench.experiment.job import Job
from milbench.experiment.plan import Trial, cohorts_of, longest_first
from milbench.experiment.progress import Progress
from milbench.experiment.records import Records
from milbench.experiment.schedulers import Scheduler
from milbench.experiment.study import Study


def needed_trials(trials: Sequence[Trial], records: Records) -> list[Trial]:
    """Longest first. Of a tuned row's candidates, only the chosen one needs its dependent trials."""
    read, wanted = cache(records.read), set()
    for candidates in group_candidates([trial.planned for trial in trials if trial.parent]):
        chosen = choose(candidates, read)
        wanted |= {planned["hash"] for planned in ([chosen] if chosen else candidates)}
    return longest_first([trial for trial in trials if not trial.parent or trial.hash in wanted])


def lenders(missing: Sequence[Trial], folders: Sequence[Path]) -> dict[str, Records]:
    """For each missing trial that another run has already trained, that run's records."""
    others = [Records(folder) for folder in folders]
    return {trial.hash: records for records in others for trial in missing if records.is_whole(trial.hash)}


def execute(
    study: Study,
    trials: Sequence[Trial],
    missing: Sequence[Trial],
    store: FeatureStore,
    out: Path,
    scheduler: Scheduler,
    on_success: Callable[[Trial], None],
) -> None:
    cohorts, records, benchmark = cohorts_of(study), Records(out), study.benchmark
    store.complete(
        {
            slide.files: slide
            for cohort, encoder in {(trial.cohort, trial.planned["features"]) for trial in missing}
            for slide in cohorts[cohort].encoders[encoder].values()
        }.values()
    )
    classes = {method.variant.entry.name: method.variant.cls for method in study.methods}
    job = Job(
        cohorts,
        store,
        benchmark.plugins,
        classes,
        out,
        benchmark.compute.checkpoint_seconds,
    )
    with Progress(missing, on_success) as progress:
        if models := [trial for trial in missing if not trial.parent]:
            scheduler.run(job, models, progress)
        if not (dependants := [trial for trial in missing if trial.parent]):
            return
        read = cache(records.read)
        chosen = [choose(group, read) for group in group_candidates([t.planned for t in trials if t.parent])]
        startable = {planned["hash"] for planned in chosen if planned and read(planned["trained"])}
        for trial in dependants:
            if trial.hash not in startable:
                progress.drop(trial)
        if orphans := [trial for trial in dependants if trial.parent in progress.failures]:
            say(f"Skipped {count(len(orphans), 'trial')} whose source trial failed, such as {orphans[0]}.")
        if ready := [trial for trial in dependants if trial.hash in startable]:
            scheduler.run(job, ready, progress)
