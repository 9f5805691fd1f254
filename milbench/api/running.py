"""`run`: check, train what is missing, track and report."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from milbench.api.checking import announce, open_benchmark
from milbench.api.output_folder import claimed, default_folder
from milbench.api.publishing import is_published, publish
from milbench.console import say
from milbench.data.store import FeatureStore
from milbench.errors import InputError, count
from milbench.experiment.benchmark_file import Overrides
from milbench.experiment.describe import describe
from milbench.experiment.execution import execute, lenders, needed_trials
from milbench.experiment.manifest import MANIFEST, manifest_file
from milbench.experiment.plan import Trial, plan_trials
from milbench.experiment.ray_tune import RayTune
from milbench.experiment.reasons import retraining_reasons
from milbench.experiment.records import Records
from milbench.experiment.schedulers import InProcess, Scheduler
from milbench.experiment.scratch import scratch_folder
from milbench.experiment.tracking import Tracker
from milbench.files import write_together
from milbench.reporting.results import Results


def run(
    file: str | Path,
    *,
    data: str | Path | None = None,
    out: str | Path | None = None,
    only: str | Sequence[str] = (),
    overrides: Overrides = (),
    download: bool = False,
    dry_run: bool = False,
    ray: bool = True,
    address: str | None = None,
    tracking_uri: str | None = None,
) -> Results:
    """Bad input raises an InputError before any training. A failed trial does not raise: see `Results.complete`."""
    if address and not ray:
        raise InputError("--address names a Ray cluster, so it cannot go with --no-ray.")
    benchmark = open_benchmark(file, data, overrides, download)
    folder = (Path(out).expanduser() if out else default_folder(benchmark.name)).resolve()
    only = [name.strip() for name in only.split(",") if name.strip()] if isinstance(only, str) else only
    with ExitStack() as held:
        store = FeatureStore(held.enter_context(scratch_folder()) / "features")
        study, caveats = announce(benchmark, only, None if dry_run or address else store.add)
        if not dry_run:
            held.enter_context(claimed(folder))
            if address:  # every node must see it
                store = FeatureStore(held.enter_context(scratch_folder(folder)) / "features")
        with ExitStack() as workers:
            scheduler: Scheduler = RayTune(benchmark.compute, address, workers) if ray else InProcess(benchmark.compute)
            trials = plan_trials(study, scheduler.hardware())
            results = Results(folder, describe(study, trials, caveats, folder, tracking_uri))
            records = Records(folder)
            needed = needed_trials(trials, records)
            missing = [trial for trial in needed if not records.is_whole(trial.hash)]
            lent = lenders(missing, [folder.parent / name for name in benchmark.reuse])
            to_train = [trial for trial in missing if trial.hash not in lent]
            _tell_plan(needed, to_train, records, dry_run)
            if dry_run:
                return results
            if to_train:
                scheduler.warm_up(len(to_train))
            tracker = Tracker(folder, results.manifest, tracking_uri) if missing or tracking_uri else None
            # An earlier run's manifest and tables stay together until this one has ended.
            if not (folder / MANIFEST).exists():
                write_together(folder, manifest_file(results.manifest))
            for trial in missing:
                records.discard(trial.hash)
                if trial.hash in lent:
                    records.copy_from(lent[trial.hash], trial.hash)
            if to_train and tracker:
                execute(
                    study, trials, to_train, store, folder, scheduler, lambda trial: tracker.log_trial(trial.planned)
                )
        if tracker or not is_published(results):
            publish(results, tracker)
    return results


def _tell_plan(trials: list[Trial], to_train: list[Trial], records: Records, list_all: bool) -> None:
    total, waiting = len(trials), {trial.hash for trial in to_train}
    say(f"{count(total, 'trial')}: {total - len(to_train)} already done, {len(to_train)} to train.")
    for reason in retraining_reasons(to_train, records) if to_train else []:
        say(reason)
    for trial in trials if list_all else []:
        say(f"{trial.hash}  {'to train' if trial.hash in waiting else 'done':8}  {trial}")
