"""`run`: check, train what is missing, track and report."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from milbench.api.checking import announce, open_benchmark
from milbench.api.output_folder import claimed, default_folder
from milbench.api.reporting import track_results
from milbench.console import say
from milbench.data.store import FeatureStore
from milbench.errors import count
from milbench.experiment import notes
from milbench.experiment.benchmark_file import Overrides
from milbench.experiment.manifest import MANIFEST, Manifest, Planned, write_manifest
from milbench.experiment.plan import Trial, longest_first, plan_trials
from milbench.experiment.progress import Progress
from milbench.experiment.ray_tune import schedule
from milbench.experiment.reasons import retraining_reasons
from milbench.experiment.records import Records
from milbench.experiment.study import Study
from milbench.experiment.tracking import Tracker, without_credentials
from milbench.experiment.trial import Job, attempt
from milbench.files import digest
from milbench.registry.lookup import is_findable
from milbench.reporting.results import Results
from milbench.reporting.write import write_results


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
    tracking_uri: str | None = None,
) -> Results:
    """Bad input raises an InputError before any training. A failed trial does not raise: see `Results.complete`."""
    benchmark = open_benchmark(file, data, overrides, download)
    folder = (Path(out).expanduser() if out else default_folder(benchmark.name)).resolve()
    only = [name.strip() for name in only.split(",") if name.strip()] if isinstance(only, str) else only
    with TemporaryDirectory(prefix="milbench-") as scratch:
        store = FeatureStore(Path(scratch) / "features")
        study, caveats = announce(benchmark, only, None if dry_run else store.add)
        trials = plan_trials(study)
        manifest = _manifest(study, trials, caveats, folder, tracking_uri)
        records = Records(folder)
        missing = [trial for trial in longest_first(trials) if not records.is_whole(trial.hash)]
        total = len({trial.hash for trial in trials})
        say(f"{count(total, 'trial')}: {total - len(missing)} already done, {len(missing)} to train.")
        for reason in retraining_reasons(missing, records) if missing else []:
            say(reason)
        results = Results(folder, manifest)
        if dry_run:
            waiting = {trial.hash for trial in missing}
            for trial in trials:
                say(f"{trial.hash}  {'to train' if trial.hash in waiting else 'done    '}  {trial}")
            return results
        with claimed(folder):
            tracker = Tracker(folder, manifest, tracking_uri)
            # An earlier run's manifest and tables stay together until this one has ended.
            if not (folder / MANIFEST).exists():
                write_manifest(folder, manifest)
            if missing:
                _train(study, missing, store, folder, tracker, ray)
            write_manifest(folder, manifest)
            write_results(results)
            track_results(results, tracker)
    return results


def _train(study: Study, trials: list[Trial], store: FeatureStore, out: Path, tracker: Tracker, ray: bool) -> None:
    records = Records(out)
    for trial in trials:
        if records.exists(trial.hash):
            records.discard(trial.hash)
    store.complete(slide for slides in study.cohort.encoders.values() for slide in slides.values())
    job = Job(
        study.cohort,
        {fold.number: fold for fold in study.splits.folds},
        store,
        study.benchmark.plugins,
        {method.name: method.cls for method in study.methods if not is_findable(method.name, method.cls)},
        out,
    )
    with Progress(trials, lambda trial: tracker.log_trial(trial.hash)) as progress:
        if ray:
            schedule(job, trials, study.benchmark.compute, progress)
            return
        for trial in trials:
            progress.advance(trial, 0)
            progress.finish(trial, attempt(job, trial, partial(progress.advance, trial)))


def _manifest(study: Study, trials: list[Trial], caveats: list[str], out: Path, tracking_uri: str | None) -> Manifest:
    cohort, benchmark = study.cohort, study.benchmark
    slides, patients = notes.headcount(cohort, notes.tested(study))
    return Manifest(
        name=benchmark.name,
        key=digest([benchmark.task, sorted({(t.identity["split"], t.identity["labels"]) for t in trials})]),
        task=benchmark.task,
        simulated=cohort.simulated,
        slides=slides,
        patients=patients,
        selection=benchmark.selection,
        summary=notes.summary(study),
        notes=notes.protocol(study) + caveats,
        benchmark=_resolved(study, out),
        tracking_uri=tracking_uri and without_credentials(tracking_uri),
        trials=[Planned(features=t.encoder, aggregator=t.label, fold=t.fold, seed=t.seed, hash=t.hash) for t in trials],
        samples=[(sample.id, sample.patient) for sample in cohort.samples],
        folds={str(fold.number): fold.parts for fold in study.splits.folds},
    )


def _resolved(study: Study, out: Path) -> dict[str, Any]:
    """A benchmark file that repeats this run from its folder."""
    benchmark = study.benchmark
    labels = {method.label for method in study.methods}
    resolved = benchmark.model_dump(mode="json", exclude_unset=True, exclude={"data": {"source", "root"}})
    resolved["aggregators"] = [entry for entry in resolved["aggregators"] if entry["label"] in labels]
    if not benchmark.data.simulated:
        resolved["data"]["root"] = os.path.relpath(benchmark.data.root, out)
    if benchmark.plugins:
        resolved["plugins"] = [os.path.relpath(path, out) for path in benchmark.plugins]
    return resolved
