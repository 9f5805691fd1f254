"""One trial, as a plain function that runs the same with or without Ray."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from safetensors.torch import save

from milbench.core import Aggregator, Outcome
from milbench.data.cohort import Cohort
from milbench.data.dataset import BagDataset, Standardisation
from milbench.data.splits import Fold
from milbench.data.store import FeatureStore
from milbench.experiment.plan import Trial
from milbench.experiment.records import Record, Records
from milbench.experiment.usage import Usage, versions
from milbench.files import digest, write_text
from milbench.registry import Registry
from milbench.registry.fingerprint import fingerprint
from milbench.training.feed import Feed
from milbench.training.runtime import isolated
from milbench.training.trainer import train


@dataclass(frozen=True)
class Job:
    """What all trials of a run share."""

    cohort: Cohort
    folds: dict[int, Fold]
    store: FeatureStore
    plugins: list[Path]
    script_classes: dict[str, type[Aggregator]]  # those of the user's own program, which no worker can look up
    out: Path


def attempt(job: Job, trial: Trial, on_epoch: Callable[[int], None]) -> str:
    """Runs a trial. If it fails, gives the cause and where its log is."""
    log = job.out / "logs" / f"{trial.hash}.log"
    try:
        run_trial(job, trial, on_epoch)
    except Exception as error:
        log.parent.mkdir(exist_ok=True)
        write_text(log, f"{trial}\n{traceback.format_exc()}")
        return f"{type(error).__name__}: {str(error).partition(chr(10))[0]} (log: {log})"
    log.unlink(missing_ok=True)
    return ""


def run_trial(job: Job, trial: Trial, on_epoch: Callable[[int], None]) -> None:
    cohort, fold, identity = job.cohort, job.folds[trial.fold], trial.identity
    device, seed = identity["device"], int(digest([trial.seed, trial.fold])[:8], 16)
    cls = _aggregator_class(job, trial)
    slides = job.store.open(cohort.encoders[trial.encoder])

    def part(indices: list[int], standardisation: Standardisation | None) -> tuple[BagDataset, list[Outcome]]:
        samples = [cohort.samples[index] for index in indices]
        bags = [[slides[slide] for slide in sample.slides] for sample in samples]
        return BagDataset(bags, device, standardisation=standardisation), [sample.outcome for sample in samples]

    usage = Usage(device)
    with isolated(seed, identity["threads"], device):
        standardisation = Standardisation.fit(part(fold.train, None)[0]) if identity["standardize"] else None
        training = part(fold.train, standardisation)
        task = cohort.task.fit(training[1])
        model = cls(cohort.width(trial.encoder), task, **trial.settings).to(device)
        model.prepare(training[0])
        if identity["selection"] == "best_test_score":
            validation, select_by = part(fold.test, standardisation), task.headline
        else:
            validation, select_by = part(fold.val, standardisation), None
        history = train(model, task, trial.recipe, training, validation, seed, select_by, on_epoch)
        test_bags, outcomes = part(fold.test, standardisation)
        predictions = task.predict(Feed(model, test_bags, trial.recipe.precision).logits())

    weights = {f"model.{name}": tensor for name, tensor in model.state_dict().items()}
    if standardisation:
        weights |= {f"standardisation.{name}": tensor for name, tensor in standardisation._asdict().items()}
    record = Record(
        hash=trial.hash,
        identity=identity,
        label=trial.label,
        encoder=trial.encoder,
        in_dim=cohort.width(trial.encoder),
        task=task.state(),
        seen_patients=sorted({cohort.samples[index].patient for index in fold.train + fold.val}),
        curves=[dict(curve) for curve in history.curves],
        best_epoch=history.best_epoch,
        tested=len(outcomes),
        parameters=sum(parameter.numel() for parameter in model.parameters()),
        started=usage.started,
        seconds=usage.seconds(),
        peak_memory=usage.peak_memory(),
        metrics=dict(task.metrics(outcomes, predictions)),
        versions=versions(),
    )
    tested = [cohort.samples[index] for index in fold.test]
    names = {"id": [sample.id for sample in tested], "patient": [sample.patient for sample in tested]}
    # Copies, since safetensors refuses weights that share memory.
    stored = save({name: tensor.to("cpu", copy=True).contiguous() for name, tensor in weights.items()})
    Records(job.out).write(record, names | task.columns(outcomes, predictions), stored)


def _aggregator_class(job: Job, trial: Trial) -> type[Aggregator]:
    if trial.name in job.script_classes:
        return job.script_classes[trial.name]
    cls = Registry(job.plugins).get(trial.name)
    if fingerprint(cls) != trial.identity["code"]:
        raise RuntimeError("the code was edited during the run; run the command again")
    return cls
