"""What a reader must know about a study, in words: the summary before training and the notes under each table."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import median

from milbench.data.cohort import Cohort
from milbench.data.site_effect import site_only_score
from milbench.data.splits import Splits, absent_labels
from milbench.errors import count, some
from milbench.experiment import grids
from milbench.experiment.methods import stated
from milbench.experiment.study import Folded, Study
from milbench.training.adaptation import ADAPTATION

METRIC_WORDS = {"auc": "AUC", "kappa": "kappa", "c_index": "c-index"}


def describe_outcomes(cohort: Cohort, indices: Sequence[int]) -> str:
    counts = Counter(cohort.samples[index].outcome.label for index in indices)
    if cohort.task.time_to_event:
        return f"{count(counts[1], 'event')}, {counts[0]:,} censored"
    return ", ".join(f"{name}: {counts[label]:,}" for label, name in enumerate(cohort.task.label_names()))


def headcount(cohort: Cohort, indices: Sequence[int]) -> tuple[int, int]:
    """Slides and patients."""
    samples = [cohort.samples[index] for index in indices]
    return sum(len(sample.slides) for sample in samples), len({sample.patient for sample in samples})


def describe_samples(cohort: Cohort, indices: Sequence[int] | None = None) -> str:
    indices = range(len(cohort.samples)) if indices is None else indices
    slides, patients = headcount(cohort, indices)
    return f"{count(slides, 'slide')} of {count(patients, 'patient')} ({describe_outcomes(cohort, indices)})"


def tested(folded: Folded) -> list[int]:
    return sorted({index for fold in folded.splits.folds for index in fold.test})


def summary(study: Study) -> list[str]:
    lines = _summary(study.benchmark.name, study.source)
    if study.target:
        lines += _summary("few-shot target", study.target)
    return lines + [f"external cohort {name}: {describe_samples(cohort)}" for name, cohort in study.externals.items()]


def _summary(name: str, folded: Folded) -> list[str]:
    cohort, data = folded.cohort, folded.spec.data
    lines = [f"{name} ({cohort.task.name}{', simulated' * cohort.simulated}): {describe_samples(cohort)}"]
    if cohort.task.time_to_event:
        lines.append(f"1 in '{data.event or data.censored}' is read as {'an event' if data.event else 'censored'}.")
    for encoder, slides in cohort.encoders.items():
        sizes = cohort.bag_sizes(encoder)
        placed = sum(bool(slide.facts.coords_digest) for slide in slides.values())
        lines.append(
            f"{encoder}: width {cohort.width(encoder):,}; bags of {min(sizes):,} to {max(sizes):,} patches, "
            f"median {median(sizes):,.10g}; {count(placed, 'slide')} with coordinates"
        )
    return lines + [
        f"fold {fold.number}: {len(fold.train):,} train, {len(fold.val):,} validation, {len(fold.test):,} test "
        f"{cohort.unit}s ({describe_outcomes(cohort, fold.test)})"
        for fold in folded.splits.folds
    ]


def protocol(study: Study) -> list[str]:
    benchmark, scored = study.benchmark, study.scored
    if scored.spec.splits.files:
        origin = "from split files" + (", whose val column is the test part" if scored.splits.val_is_test else "")
    else:
        origin = f"stratified and grouped by {scored.spec.splits.by}"
    lines = [
        f"Evaluated per {scored.cohort.unit} on {describe_samples(scored.cohort, tested(scored))}, "
        f"in {count(len(scored.splits.folds), 'fold')} {origin}.",
        *_selection(study),
    ]
    if fixed := {key: value for key, value in benchmark.train.items() if not grids.kind_of(value)}:
        lines.append(f"Every method's recipe is overridden with {grids.describe(fixed)}.")
    entries = {method.variant.entry.label: method.variant.entry for method in study.methods}.values()
    overridden = defaultdict(list)
    for entry in entries:
        if fixed := {key: value for key, value in entry.train.items() if not grids.kind_of(value)}:
            overridden[grids.describe(fixed)].append(entry.label)
    lines += [f"For {', '.join(labels)}, the recipe is overridden with {how}." for how, labels in overridden.items()]
    for entry in entries:
        if tuned := {
            key: value for key, value in stated(benchmark, entry).items() if grids.kind_of(value) == grids.TUNE
        }:
            lines.append(f"For {entry.label}, each fold and seed picks {grids.describe(tuned)} by validation loss.")
    if benchmark.data.standardize:
        lines.append("Features are standardised on each training part.")
    return lines + [
        f"Every fold's model also scores {name}: {describe_samples(cohort)}."
        for name, cohort in study.externals.items()
    ]


def _selection(study: Study) -> list[str]:
    fewshot = study.benchmark.fewshot
    trial = "source trial" if fewshot else "trial"
    rule = f"Each {trial} keeps the epoch of lowest validation loss; the test part is scored once."
    if study.benchmark.selection == "best_test_score":
        metric = METRIC_WORDS[study.cohort.task.headline]
        rule = f"DEPARTURE: each {trial} keeps the epoch of best {metric} on the test part itself, which flatters it."
    if fewshot is None:
        return [rule]
    recipe = {"optimizer": ADAPTATION.optimizer, "lr": ADAPTATION.lr, "epochs": ADAPTATION.epochs} | fewshot.train
    return [
        f"Trained on {describe_samples(study.cohort)}. {rule}",
        f"Adapted on {study.scored.cohort.unit}s of the target's training part "
        f"({grids.describe({'shots': fewshot.shots})}, "
        f"the same for all methods) with {grids.describe(recipe)}, keeping the last epoch.",
    ]


def caveats(study: Study) -> list[str]:
    """What the user should hear before training, too."""
    benchmark = study.benchmark
    lines = ["The data are simulated: these scores say nothing about real slides."] if study.simulated else []
    lines += [f"Source: {line}" for line in _fold_caveats(study.source)] if study.target else []
    lines += _fold_caveats(study.scored)
    for name, cohort in study.externals.items():
        lines += [f"{name}: {line}" for line in _left_out(cohort, Splits())]
    others = {name: spec.features for name, spec in benchmark.external.items()}
    others |= {"the target": study.target.spec.data.features} if study.target else {}
    lines += [
        f"The features of {name} ({some(features)}) are taken to come from the same encoder as "
        f"{some(benchmark.data.features)}."
        for name, features in others.items()
        if not features.keys() >= benchmark.data.features.keys()
    ]
    return lines + benchmark.notes


def _left_out(cohort: Cohort, splits: Splits) -> list[str]:
    left_out = [
        f"{count(number, noun)} {reason}"
        for number, noun, reason in (
            (len(cohort.without_features), "row", "without features"),
            (len(cohort.without_label), "row", "without a label"),
            (len(splits.unmatched), "split id", "not in the label table"),
            (splits.unassigned, f"labelled {cohort.unit}", "in no split part"),
        )
        if number
    ]
    return [f"Left out: {', '.join(left_out)}."] if left_out else []


def _fold_caveats(folded: Folded) -> list[str]:
    cohort, splits, data = folded.cohort, folded.splits, folded.spec.data
    lines = _left_out(cohort, splits)
    if splits.dropped:
        per_fold = some((f"{n} in fold {fold}" for fold, n in splits.dropped.items()), 10)
        lines.append(
            f"To stop leaks, {cohort.unit}s that share a patient or an identical bag with a held-out part were "
            f"dropped from training and validation: {per_fold}."
        )
    if splits.leaked:
        per_fold = some((f"{n} in fold {fold}" for fold, n in splits.leaked.items()), 10)
        lines.append(
            f"DEPARTURE: the splits leak, and were kept so. Test {cohort.unit}s whose patient or bag is also in "
            f"training or validation: {per_fold}."
        )
    lines += [
        f"The test part of fold {some(numbers, 10)} has no {name}, so some scores are undefined there."
        for name, numbers in absent_labels(cohort, splits.folds, "test").items()
    ]
    if (data.event and "censor" in data.event.lower()) or (data.censored and "event" in data.censored.lower()):
        reading = "an event" if data.event else "censored"
        lines.append(f"Despite its name, 1 in the column '{data.event or data.censored}' is read as {reading}.")
    if site := site_only_score(cohort, splits.folds):
        lines.append(
            f"The site alone predicts the outcome (site-only {METRIC_WORDS[site[0]]} {site[1]:.3f}), so a method may "
            "score by recognising sites. To hold sites out, set splits: {by: site}."
        )
    return lines
