"""What a reader must know about a study, in words: the summary before training and the notes under each table."""

from collections import Counter
from statistics import median

from milbench.data.cohort import Cohort
from milbench.data.site_effect import site_only_score
from milbench.data.splits import absent_labels
from milbench.errors import count, some
from milbench.experiment.study import Study

METRIC_WORDS = {"auc": "AUC", "kappa": "kappa", "c_index": "c-index"}


def describe_outcomes(cohort: Cohort, indices: list[int]) -> str:
    counts = Counter(cohort.samples[index].outcome.label for index in indices)
    if cohort.task.time_to_event:
        return f"{count(counts[1], 'event')}, {counts[0]:,} censored"
    return ", ".join(f"{name}: {counts[label]:,}" for label, name in enumerate(cohort.task.label_names()))


def headcount(cohort: Cohort, indices: list[int]) -> tuple[int, int]:
    """Slides and patients."""
    samples = [cohort.samples[index] for index in indices]
    return sum(len(sample.slides) for sample in samples), len({sample.patient for sample in samples})


def describe_samples(cohort: Cohort, indices: list[int]) -> str:
    slides, patients = headcount(cohort, indices)
    return f"{count(slides, 'slide')} of {count(patients, 'patient')} ({describe_outcomes(cohort, indices)})"


def tested(study: Study) -> list[int]:
    return sorted({index for fold in study.splits.folds for index in fold.test})


def summary(study: Study) -> list[str]:
    cohort, data = study.cohort, study.benchmark.data
    simulated = ", simulated" if cohort.simulated else ""
    lines = [
        f"{study.benchmark.name} ({cohort.task.name}{simulated}): "
        f"{describe_samples(cohort, list(range(len(cohort.samples))))}"
    ]
    if cohort.task.time_to_event:
        lines.append(f"1 in '{data.event or data.censored}' is read as {'an event' if data.event else 'censored'}.")
    for encoder, slides in cohort.encoders.items():
        sizes = cohort.bag_sizes(encoder)
        placed = sum(bool(slide.facts.coords_digest) for slide in slides.values())
        lines.append(
            f"{encoder}: width {cohort.width(encoder):,}; bags of {min(sizes):,} to {max(sizes):,} patches, "
            f"median {median(sizes):,.10g}; {count(placed, 'slide')} with coordinates"
        )
    lines += [
        f"fold {fold.number}: {len(fold.train):,} train, {len(fold.val):,} validation, {len(fold.test):,} test "
        f"{cohort.unit}s ({describe_outcomes(cohort, fold.test)})"
        for fold in study.splits.folds
    ]
    return lines


def selection_rule(study: Study) -> str:
    if study.benchmark.selection == "validation_loss":
        return "Each trial keeps the epoch of lowest validation loss; the test part is scored once."
    return (
        f"DEPARTURE: each trial keeps the epoch of best {METRIC_WORDS[study.cohort.task.headline]} on the test part "
        "itself, so the scores are optimistic."
    )


def protocol(study: Study) -> list[str]:
    benchmark, cohort, splits = study.benchmark, study.cohort, study.splits
    if benchmark.splits.files:
        origin = "from split files" + (", whose val column is the test part" if splits.val_is_test else "")
    else:
        origin = f"stratified and grouped by {benchmark.splits.by}"
    lines = [
        f"Evaluated per {cohort.unit} on {describe_samples(cohort, tested(study))}, "
        f"in {count(len(splits.folds), 'fold')} {origin}.",
        selection_rule(study),
    ]
    if benchmark.train:
        changes = ", ".join(f"{key}={value}" for key, value in benchmark.train.items())
        lines.append(f"Every method's recipe is overridden with {changes}.")
    for entry in benchmark.aggregators:
        if entry.train and any(method.label == entry.label for method in study.methods):
            changes = ", ".join(f"{key}={value}" for key, value in entry.train.items())
            lines.append(f"The recipe of {entry.label} is overridden with {changes}.")
    if benchmark.data.standardize:
        lines.append("Features are standardised on each training part.")
    return lines


def caveats(study: Study) -> list[str]:
    """What the user should hear before training, too."""
    cohort, splits, data = study.cohort, study.splits, study.benchmark.data
    lines = ["The data are simulated: these scores say nothing about real slides."] if cohort.simulated else []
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
    if left_out:
        lines.append(f"Left out: {', '.join(left_out)}.")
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
    return lines + study.benchmark.notes
