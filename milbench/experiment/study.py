"""A benchmark with its cohorts, folds and aggregators, all checked. Nothing is trained before this succeeds."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from milbench.console import warn
from milbench.data.cohort import Cohort, load_cohort
from milbench.data.simulation import cached_simulation
from milbench.data.spec import DataSpec
from milbench.data.splits import Splits, make_splits
from milbench.data.survey import OnRead
from milbench.errors import InputError, Problems, count, some
from milbench.experiment import grids
from milbench.experiment.benchmark import AggregatorSpec, Benchmark, Dataset, External, FewShot
from milbench.experiment.methods import Method, built, chosen_entries, method_for, stated, variants
from milbench.experiment.transfer import refuse_overlap, with_encoders_of
from milbench.registry import Registry

MOST_TRIALS = 100_000


@dataclass(frozen=True)
class Folded:
    """A cohort with its folds."""

    spec: Dataset
    cohort: Cohort
    splits: Splits


@dataclass
class Study:
    benchmark: Benchmark
    cohort: Cohort
    splits: Splits
    methods: list[Method]
    externals: dict[str, Cohort] = field(default_factory=dict)
    target: Folded | None = None  # of few-shot adaptation

    @property
    def source(self) -> Folded:
        return Folded(self.benchmark, self.cohort, self.splits)

    @property
    def scored(self) -> Folded:
        """The cohort that the table is about."""
        return self.target or self.source

    @property
    def simulated(self) -> bool:
        return any(cohort.simulated for cohort in (self.cohort, self.scored.cohort, *self.externals.values()))


def check_benchmark(benchmark: Benchmark, only: Sequence[str] = (), on_read: OnRead | None = None) -> Study:
    """Raises one InputError with every problem that can be found."""
    problems = Problems()
    entries = chosen_entries(benchmark.aggregators, only)
    _limit_trials(benchmark, entries, folds=1 if benchmark.splits.files else benchmark.splits.folds)
    registry = Registry(benchmark.plugins)
    points = []
    for entry in entries:
        with problems.collect():
            points += list(variants(benchmark, entry, registry.get(entry.name)))
    with problems.collect():
        source = _folded(benchmark, benchmark.selection == "validation_loss", problems, on_read)
        study = Study(benchmark, source.cohort, source.splits, [])
        _limit_trials(benchmark, entries, len(study.splits.folds))
        for encoder in study.cohort.encoders:
            for variant in points:
                with problems.collect():
                    study.methods.append(method_for(variant, study.cohort, encoder, benchmark.data))
        for name, external in benchmark.external.items():
            with problems.collect():
                study.externals[name] = _external(study, name, external, problems, on_read)
        if benchmark.fewshot:
            study.target = _target(study, benchmark.fewshot, problems, on_read)
    problems.raise_any()
    for message in registry.broken_plugins:
        warn(message)
    return study


def located(data: DataSpec) -> DataSpec:
    if data.simulated:
        return data.model_copy(update={"root": cached_simulation(data.simulated)})
    return data


def _limit_trials(benchmark: Benchmark, entries: Sequence[AggregatorSpec], folds: int) -> None:
    fewshot = benchmark.fewshot
    dependants = fewshot.draws * grids.size(fewshot.stated) if fewshot else len(benchmark.external)
    points = sum(grids.size(stated(benchmark, entry)) for entry in entries)
    trials = points * len(benchmark.data.features) * folds * len(benchmark.seeds) * (1 + dependants)
    if trials > MOST_TRIALS:
        raise InputError(f"The benchmark plans at least {trials:,} trials; the limit is {MOST_TRIALS:,}.")


def _folded(spec: Dataset, validate: bool, problems: Problems, on_read: OnRead | None) -> Folded:
    data = located(spec.data)
    cohort = load_cohort(data, spec.task, problems, on_read)
    splits = Splits()
    with problems.collect():
        splits = make_splits(cohort, data, spec.splits, validate, problems)
    _check_missing(data, cohort, splits, problems)
    return Folded(spec, cohort, splits)


def _external(study: Study, name: str, spec: External, problems: Problems, on_read: OnRead | None) -> Cohort:
    task, title = study.cohort.task, f"The external cohort '{name}'"
    inherited = {"classes": None if task.time_to_event else list(task.label_names()), "unit": study.cohort.unit}
    data = located(spec.model_copy(update=inherited))
    own = Problems()
    with own.collect():
        cohort = load_cohort(data, task.name, own, on_read)
        _check_missing(data, cohort, Splits(), own)
    if own.found:
        raise InputError(*(f"{title}: {problem}" for problem in own.found))
    cohort = with_encoders_of(study.cohort, cohort, title)
    seen = sorted({index for fold in study.splits.folds for index in fold.seen(study.benchmark.selection)})
    refuse_overlap(study.cohort, seen, cohort, range(len(cohort.samples)), title, spec.own_ids)
    return cohort


def _target(study: Study, fewshot: FewShot, problems: Problems, on_read: OnRead | None) -> Folded:
    title = "The few-shot target"
    target = _folded(fewshot.target, True, problems, on_read)
    cohort = with_encoders_of(study.cohort, target.cohort, title)
    ours, theirs = study.splits.folds, target.splits.folds
    if not ours or not theirs:  # their problems are already known
        return target
    if len(ours) != len(theirs):
        raise InputError(f"Folds are paired, but the source has {len(ours)} and the few-shot target {len(theirs)}.")
    shots = [point.get("shots", fewshot.shots) for point in grids.combinations(fewshot.stated, grids.GRID)]
    if max(shots) > (fewest := min(len(fold.train) for fold in theirs)):
        problems.add(f"fewshot.shots is {max(shots)}, but a training part of the target has only {fewest}.")
    if min(shots) < (labels := len(cohort.task.label_names())):
        problems.add(f"fewshot.shots is {min(shots)}, too few to show each of the target's {labels} labels.")
    for source_fold, fold in zip(ours, theirs, strict=True):
        refuse_overlap(
            study.cohort, source_fold.seen(study.benchmark.selection), cohort, fold.test, title, fewshot.own_ids
        )
    for method in study.methods:
        with problems.collect():
            try:
                built(method.variant, cohort.width(method.encoder), cohort.task, target.spec.data).adapt(cohort.task)
            except NotImplementedError as error:
                raise InputError(f"{method.variant.entry.label} cannot be adapted: {error}") from None
    return Folded(target.spec, cohort, target.splits)


def _check_missing(data: DataSpec, cohort: Cohort, splits: Splits, problems: Problems) -> None:
    kinds = [
        (cohort.without_features, "row", f"without a file in {' or '.join(data.features.values())}"),
        (cohort.without_label, "row", "without a label"),
        (splits.unmatched, "split id", "not in the label table"),
    ]
    total = sum(len(found) for found, _, _ in kinds)
    if total > data.allow_missing:
        details = "; ".join(
            f"{count(len(found), noun)} {lack}: {some(found, 3)}" for found, noun, lack in kinds if found
        )
        problems.add(
            f"{details}. data.allow_missing is {data.allow_missing}; to go on without them, set it to {total}."
        )
