"""What must be said under a table."""

from collections import Counter
from collections.abc import Sequence

from milbench.errors import count, some
from milbench.experiment.manifest import Manifest
from milbench.reporting.comparison import LIKE_BEST, UNDERTRAINED_NOTE, Row
from milbench.reporting.ranking import reference_of
from milbench.reporting.statistics.inference import FEWEST_REPEATS
from milbench.reporting.trials import Blocks, parts_of

FEW_PATIENTS = 5


def footnotes(manifest: Manifest, rows: Sequence[Row], blocks: Blocks) -> list[str]:
    seeds, draws = (len({trial.get(key) for trial in manifest["trials"]}) for key in ("seed", "draw"))
    repeats = count(seeds, "seed") + (f" × {count(draws, 'draw')}" if draws > 1 else "")
    scores = [score for row in rows for score in row.scores.values()]
    sources = dict.fromkeys(score.quoted["source"] for score in scores if score.quoted)
    wanted, reference = manifest["benchmark"].get("reference"), reference_of(manifest)
    compared = len({row.aggregator for row in rows}) > 1
    notes = [
        (f"Mean ± SD over {count(len(manifest['folds']), 'fold')} × {repeats}; the best mean is in bold.", True),
        (
            f"{LIKE_BEST} Cannot be told from the best (paired bootstrap of patients, 5% level, Holm's correction "
            f"over all pairs). {_noise(manifest, seeds, draws)}",
            compared and any(score.like_best for score in scores),
        ),
        *((note, True) for note in manifest["notes"] + [_fold_sizes(manifest)] + _thin_parts(manifest, blocks)),
        (
            f"Quoted figures are from {some(sources)}. They were not run here, and are neither ranked nor tested.",
            bool(sources),
        ),
        (UNDERTRAINED_NOTE, any(row.undertrained for row in rows)),
        (
            "Where a score is undefined in some trials, its cell says how many trials it averages.",
            any(score.defined < score.trials for score in scores),
        ),
        (
            "Some scores have no interval and are not tested: their test parts are too small, or not all defined.",
            any(row.complete and s.defined and s.low is None for row in rows for s in row.scores.values()),
        ),
        (
            "A mean that lacks trials which another row of its column has is not ranked.",
            any(row.complete and s.defined and not s.ranked for row in rows for s in row.scores.values()),
        ),
        (
            "An incomplete row lacks trials that failed or have not run, and is not ranked.",
            not all(row.complete for row in rows),
        ),
        (
            f"The reference, {wanted}, is not in this run, so differences are taken from {reference}.",
            compared and wanted and reference != wanted and not reference.startswith(f"{wanted} ("),
        ),
        (
            f"Where the reference, {reference}, is incomplete, no differences are taken.",
            compared and any(row.aggregator == reference and not row.complete for row in rows),
        ),
    ]
    return [note for note, applies in notes if applies]


def _noise(manifest: Manifest, seeds: int, draws: int) -> str:
    text = "This includes the training noise between seeds."
    if seeds < FEWEST_REPEATS:
        text = f"With fewer than {FEWEST_REPEATS} seeds this compares only these trained models, not the methods."
    if "fewshot" in manifest["benchmark"]:
        text += f" The noise between few-shot draws is {'included' if draws >= FEWEST_REPEATS else 'not included'}."
    return text


def _fold_sizes(manifest: Manifest) -> str:
    parts = [fold["test"] for fold in manifest["folds"].values()]
    sizes = some(map(len, parts), 10)
    if manifest["classes"]:
        return f"Test {manifest['unit']}s by fold: {sizes}."
    events = some((sum(manifest["outcomes"][index][0] for index in part) for part in parts), 10)
    return f"Test patients by fold: {sizes}; events: {events}."


def _thin_parts(manifest: Manifest, blocks: Blocks) -> list[str]:
    thin = []
    for cohort in dict.fromkeys(cohort for _, cohort in blocks):
        for fold, part in parts_of(blocks, cohort).items():
            tested = set(zip(part.labels.tolist(), part.patients, strict=True))
            patients = Counter(label for label, _ in tested if label or manifest["classes"])
            if min(patients.values(), default=0) < FEW_PATIENTS:
                thin.append(cohort or f"fold {fold}")
    what = "patients of some class" if manifest["classes"] else "events"
    note = f"Fewer than {FEW_PATIENTS} {what} are tested in {some(dict.fromkeys(thin), 10)}, so intervals are rough."
    return [note] if thin else []
