"""`report`: tables and MLflow runs, again from the records or from MLflow alone."""

import json
from pathlib import Path

from milbench.api.output_folder import claimed
from milbench.api.publishing import publish
from milbench.errors import InputError
from milbench.experiment.manifest import read_manifest
from milbench.experiment.tracking import Tracker, stored_summaries
from milbench.files import write_together
from milbench.reporting.results import Results
from milbench.reporting.side_by_side import SideBySide, summarise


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
