"""`report`: tables and MLflow runs, again from the records or from MLflow alone."""

import json
from pathlib import Path

from milbench.api.output_folder import claimed
from milbench.console import warn
from milbench.errors import InputError
from milbench.experiment.manifest import manifest_file, read_manifest
from milbench.experiment.tracking import Tracker, stored_summaries
from milbench.files import write_together
from milbench.reporting.results import Results
from milbench.reporting.side_by_side import RunSummary, SideBySide
from milbench.reporting.write import AGGREGATE_FILES, result_files


def report(*runs: str | Path, tracking_uri: str | None = None, out: str | Path | None = None) -> Results | SideBySide:
    """One run's folder is written again, and tracked where the run was or at `tracking_uri`.

    Several are laid side by side in `out` (default: results). So are the benchmarks stored at `tracking_uri`,
    all or those named, when `runs` are not folders.
    """
    folders = [Path(run).resolve() for run in runs]
    if tracking_uri and not any(folder.is_dir() for folder in folders):
        summaries = [json.loads(text) for text in stored_summaries(tracking_uri, list(map(str, runs)))]
    elif not runs:
        raise InputError("Name the output folder of a run, or an MLflow store with --tracking-uri.")
    elif len(runs) == 1 and out is None:
        results = Results(folders[0], read_manifest(folders[0]))
        with claimed(results.out):
            publish(results, Tracker(results.out, results.manifest, tracking_uri) if tracking_uri else None)
        return results
    else:
        summaries = [summarise(Results(folder, read_manifest(folder))) for folder in folders]
    table = SideBySide(summaries, Path(out or "results").resolve())
    write_together(table.out, table.files())
    return table


def summarise(results: Results) -> RunSummary:
    manifest = results.manifest
    rows = [{key: value for key, value in row.items() if key != "notes"} for row in results.comparison.flat()]
    return RunSummary(
        name=manifest["name"], task=manifest["task"], notes=manifest["notes"], quoted=manifest["quoted"], rows=rows
    )


def publish(results: Results, tracker: Tracker | None) -> None:
    out, manifest = results.out, results.manifest
    write_together(out, result_files(results) | manifest_file(manifest))
    try:
        tracker = tracker or Tracker(out, manifest, manifest["tracking_uri"])
    except InputError as error:
        warn(str(error))
        return
    means = {
        f"{row.features}.{row.aggregator}.{metric}": score.mean
        for row in results.comparison.rows
        for metric, score in row.scores.items()
        if score.mean is not None and row.finished == row.planned
    }
    tables = [out / name for name in AGGREGATE_FILES if (out / name).exists()]
    tracker.finish(tables, means, json.dumps(summarise(results)), results.complete)
