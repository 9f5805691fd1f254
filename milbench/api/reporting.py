"""`report`: a folder's tables and MLflow runs, again from its records."""

from pathlib import Path

from milbench.api.output_folder import claimed
from milbench.console import warn
from milbench.errors import InputError
from milbench.experiment.manifest import manifest_file, read_manifest
from milbench.experiment.tracking import Tracker
from milbench.files import write_together
from milbench.reporting.results import Results
from milbench.reporting.write import AGGREGATE_FILES, result_files


def report(folder: str | Path, *, tracking_uri: str | None = None) -> Results:
    """Without `tracking_uri`, it tracks where the run did."""
    out = Path(folder).resolve()
    results = Results(out, read_manifest(out))
    with claimed(out):
        publish(results, Tracker(out, results.manifest, tracking_uri) if tracking_uri else None)
    return results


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
    tracker.finish([out / name for name in AGGREGATE_FILES if (out / name).exists()], means, results.complete)
