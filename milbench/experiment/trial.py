"""One trial, as a plain function that runs the same with or without Ray."""

from milbench.core import Aggregator, Outcome, Task
from milbench.data.dataset import BagDataset, Standardisation
from milbench.experiment.job import Job, OnEpoch
from milbench.experiment.plan import Trial
from milbench.experiment.records import Record, Records, Seen
from milbench.experiment.trained import pack_weights, restore, whole_record
from milbench.experiment.usage import Usage, versions
from milbench.files import digest
from milbench.training.adaptation import ready_for_adaptation
from milbench.training.checkpoint import Checkpoint
from milbench.training.cluster_use import cluster_sizes
from milbench.training.feed import Feed
from milbench.training.runtime import isolated
from milbench.training.trainer import History, train


class TrialData:
    def __init__(self, job: Job, trial: Trial) -> None:
        self.cohort, self.encoder = job.cohorts[trial.cohort], trial.planned["features"]
        self.device, self.device_share = trial.identity["device"], job.device_share
        self.slides = job.store.open(self.cohort.encoders[self.encoder])
        self.standardisation: Standardisation | None = None

    def part(self, indices: list[int]) -> tuple[BagDataset, list[Outcome]]:
        samples = [self.cohort.samples[index] for index in indices]
        bags = [[self.slides[slide] for slide in sample.slides] for sample in samples]
        dataset = BagDataset(bags, self.device, standardisation=self.standardisation, device_share=self.device_share)
        return dataset, [sample.outcome for sample in samples]

    def seen(self, indices: list[int], earlier: Seen | None) -> Seen:
        samples = [self.cohort.samples[index] for index in indices]
        surveyed = self.cohort.encoders[self.encoder]
        bags = {surveyed[slide].facts.features_digest for sample in samples for slide in sample.slides}
        return Seen(
            patients=sorted({sample.patient for sample in samples}.union(earlier["patients"] if earlier else ())),
            bags=sorted(bags.union(earlier["bags"] if earlier else ())),
        )


def run_trial(job: Job, trial: Trial, on_epoch: OnEpoch) -> None:
    identity, parts, data = trial.identity, trial.parts, TrialData(job, trial)
    seed = int(digest([identity["seed"], identity["fold"], identity.get("draw")])[:8], 16)
    cls, usage = job.aggregator_class(trial), Usage(data.device)
    checkpoint = Checkpoint(job.out / "checkpoints" / trial.hash, job.checkpoint_seconds, data.device)
    parent = restore(job.out, whole_record(job.out, trial.parent), cls, data.device) if trial.parent else None
    history = History()
    with isolated(seed, identity["threads"], data.device):
        if parent is None:
            model, task = fresh_model(cls, trial, data)
            by_test = identity["selection"] == "best_test_score"
            training, validation = data.part(parts.train), data.part(parts.test if by_test else parts.val)
            model.prepare(training[0])
            select_by = task.headline if by_test else None
            history = train(model, task, trial.recipe, training, validation, seed, select_by, on_epoch, checkpoint)
        else:
            model, task, data.standardisation = parent.module, parent.task, parent.standardisation
            if trial.kind == "adapt":
                shots = data.part(parts.train)
                # Only its bins: so few shots say nothing of the censoring that a metric needs.
                task = type(data.cohort.task)(**data.cohort.task.fit(shots[1]).state())
                learner = ready_for_adaptation(model, task, shots[0])
                history = train(learner, task, trial.recipe, shots, None, seed, None, on_epoch, checkpoint)
        test_bags, outcomes = data.part(parts.test)
        predictions = task.predict(Feed(model, test_bags, trial.recipe.precision).logits())
        clusters = cluster_sizes(model, test_bags)

    record = Record(
        hash=trial.hash,
        identity=identity,
        title=trial.title,
        encoder=data.encoder,
        in_dim=data.cohort.width(data.encoder),
        unit=data.cohort.unit,
        task=task.state(),
        seen=data.seen(
            parts.seen(identity["selection"]) if trial.kind != "score" else [],
            parent.record["seen"] if parent else None,
        ),
        curves=[dict(curve) for curve in history.curves],
        best_epoch=history.best_epoch,
        tested=len(outcomes),
        cluster_sizes=clusters,
        parameters=sum(parameter.numel() for parameter in model.parameters()),
        started=usage.started,
        seconds=usage.seconds() + checkpoint.earlier_seconds,
        peak_memory=usage.peak_memory(),
        metrics=dict(task.metrics(outcomes, predictions)),
        versions=versions(),
    )
    tested = [data.cohort.samples[index] for index in parts.test]
    names = {"id": [sample.id for sample in tested], "patient": [sample.patient for sample in tested]}
    weights = b"" if trial.kind == "score" else pack_weights(model, data.standardisation)
    Records(job.out).write(record, names | task.columns(outcomes, predictions), weights)
    checkpoint.path.unlink(missing_ok=True)


def fresh_model(cls: type[Aggregator], trial: Trial, data: TrialData) -> tuple[Aggregator, Task]:
    """Fits all that precedes the model, on the training part alone."""
    bags, outcomes = data.part(trial.parts.train)
    if trial.identity["standardize"]:
        data.standardisation = Standardisation.fit(bags)
    task = data.cohort.task.fit(outcomes)
    return cls(data.cohort.width(data.encoder), task, **trial.settings).to(data.device), task
