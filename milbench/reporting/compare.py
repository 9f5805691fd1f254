"""Records to a comparison."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, stdev, variance

from milbench.experiment.cells import Cell
from milbench.experiment.manifest import Manifest, Planned
from milbench.reporting.comparison import Comparison, Row, Score, column_of
from milbench.reporting.footnotes import footnotes
from milbench.reporting.ranking import rank_block, reference_of
from milbench.reporting.statistics.resampling import PatientDraws
from milbench.reporting.trials import Blocks, parts_of


def compare(manifest: Manifest, cells: Sequence[Cell], blocks: Blocks) -> Comparison:
    grouped: dict[tuple[str, str], list[Cell]] = defaultdict(list)
    for cell in cells:
        grouped[cell.planned["features"], cell.planned["aggregator"]].append(cell)
    ordered = sorted(cells, key=lambda cell: bool(cell.planned["cohort"]))
    metrics = list(
        dict.fromkeys(column_of(p, metric) for p, record in ordered if record for metric in record["metrics"])
    )
    rows = {key: _row(*key, own, metrics) for key, own in grouped.items()}
    for quoted in manifest["quoted"]:
        if (row := rows.get((quoted["features"], quoted["aggregator"]))) and quoted["metric"] in row.scores:
            row.scores[quoted["metric"]].quoted = quoted

    cohorts = {cohort for _, cohort in blocks}
    patients = {cohort: PatientDraws(list(parts_of(blocks, cohort).values())) for cohort in cohorts}
    differences = []
    for (features, cohort), block in blocks.items():
        complete = [
            (rows[features, label], trials) for label, trials in block.items() if rows[features, label].complete
        ]
        differences += rank_block(manifest, complete, patients[cohort], reference_of(manifest))

    title = f"{manifest['name']}: {manifest['task']}" + " (simulated data)" * manifest["simulated"]
    facts = {key: value for key, value in manifest.items() if key in ("slides", "patients", "selection", "simulated")}
    notes = footnotes(manifest, list(rows.values()), blocks)
    return Comparison(title, metrics, list(rows.values()), notes, facts, differences)


def _row(features: str, aggregator: str, cells: Sequence[Cell], metrics: Sequence[str]) -> Row:
    finished = [(planned, record) for planned, record in cells if record]
    found: dict[str, list[tuple[Planned, float | None]]] = defaultdict(list)
    for planned, record in finished:
        for metric, value in record["metrics"].items():
            found[column_of(planned, metric)].append((planned, value))
    scores = {metric: _score(found[metric]) for metric in metrics}
    selected = [record for planned, record in finished if planned["trained"] == planned["hash"]]
    ended_best = sum(record["best_epoch"] == len(record["curves"]) for record in selected)
    return Row(features, aggregator, scores, len(cells), len(finished), 2 * ended_best > len(selected))


def _score(found: Sequence[tuple[Planned, float | None]]) -> Score:
    folds: dict[int, list[tuple[Planned, float]]] = defaultdict(list)
    for planned, value in found:
        if value is not None:
            folds[planned["fold"]].append((planned, value))
    values = [value for fold in folds.values() for _, value in fold]
    return Score(
        mean=fmean(values) if values else None,
        sd=stdev(values) if len(values) > 1 else None,
        defined=len(values),
        trials=len(found),
        fold_sd=_spread([[pair for fold in folds.values() for pair in fold]], "fold"),
        seed_sd=_spread(list(folds.values()), "seed"),
        draw_sd=_spread(list(folds.values()), "draw"),
    )


def _spread(groups: Sequence[Sequence[tuple[Planned, float]]], repeat: str) -> float | None:
    """The SD between the means of a kind of repeat, pooled over the groups."""
    variances = []
    for group in groups:
        levels = defaultdict(list)
        for planned, value in group:
            levels[planned.get(repeat)].append(value)
        if len(levels) > 1:
            variances.append(variance(map(fmean, levels.values())))
    return fmean(variances) ** 0.5 if variances else None
