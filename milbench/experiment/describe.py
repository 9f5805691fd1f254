"""A planned study to its manifest."""

import os
from pathlib import Path
from typing import Any

from milbench.experiment import notes
from milbench.experiment.manifest import Manifest
from milbench.experiment.mlflow_store import without_credentials
from milbench.experiment.plan import TARGET, Trial
from milbench.experiment.quoted import read_quoted
from milbench.experiment.study import Study
from milbench.files import digest


def describe(study: Study, trials: list[Trial], caveats: list[str], out: Path, tracking_uri: str | None) -> Manifest:
    benchmark, scored = study.benchmark, study.scored
    slides, patients = notes.headcount(scored.cohort, notes.tested(scored))
    folds = {str(fold.number): fold.parts for fold in scored.splits.folds}
    if study.target:
        for number, parts in folds.items():
            shots = {i for t in trials if t.cohort == TARGET and str(t.parts.number) == number for i in t.parts.train}
            parts.update(train=sorted(shots), val=[])
    used = next(iter(scored.cohort.encoders.values()))
    return Manifest(
        name=benchmark.name,
        key=digest([[part.cohort.samples, part.splits.folds, part.spec.task] for part in (study.source, scored)]),
        task=scored.spec.task,
        classes=[] if scored.cohort.task.time_to_event else list(scored.cohort.task.label_names()),
        unit=scored.cohort.unit,
        simulated=study.simulated,
        slides=slides,
        patients=patients,
        selection="last_epoch" if study.target else benchmark.selection,
        summary=notes.summary(study),
        notes=notes.protocol(study) + caveats,
        quoted=read_quoted(benchmark.quoted) if benchmark.quoted else [],
        benchmark=_resolved(study, out),
        tracking_uri=tracking_uri and without_credentials(tracking_uri),
        trials=[trial.planned for trial in trials],
        samples=[(sample.id, sample.patient, list(sample.slides)) for sample in scored.cohort.samples],
        left_out={slide: patient for slide, patient in scored.cohort.listed.items() if slide not in used},
        outcomes=[(sample.outcome.label, sample.outcome.time) for sample in scored.cohort.samples],
        folds=folds,
    )


def _resolved(study: Study, out: Path) -> dict[str, Any]:
    """A benchmark file that repeats this run from its folder."""

    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            unused = ("source", "root") if value.get("simulated") else ("source",) if "labels" in value else ()
            return {key: plain(item) for key, item in value.items() if key not in unused}
        if isinstance(value, list | tuple):
            return [plain(item) for item in value]
        return os.path.relpath(value, out) if isinstance(value, Path) else value

    labels = {method.variant.entry.label for method in study.methods}
    resolved = plain(study.benchmark.model_dump(exclude_unset=True))
    return resolved | {"aggregators": [entry for entry in resolved["aggregators"] if entry["label"] in labels]}
