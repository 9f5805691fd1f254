"""`report`: a folder's tables and MLflow runs, again from its records."""

from pathlib import Path

from milbench.api.output_folder import claimed
from milbench.console import warn
from milbench.errors import InputError
from milbench.experiment.manifest import read_manifest
from milbench.experiment.tracking import Tracker
from milbench.reporting.results import Results
from milbench.reporting.write import AGGREGATE_FILES, write_results


def report(folder: str | Path, *, tracking_uri: str | None = None) -> Results:
    """Without `tracking_uri`, it tracks where the run did."""
    out = Path(folder).resolve()
    results = Results(out, read_manifest(out))
    with claimed(out):
        write_results(results)
        try:
            track_results(results, Tracker(out, results.manifest, tracking_uri or results.manifest["tracking_uri"]))
        except InputError as error:
            if tracking_uri:
                raise
            warn(str(error))
    return results


def track_results(results: Results, tracker: Tracker) -> None:
    means = {
        f"{row.features}.{row.aggregator}.{metric}": score.mean
        for row in results.comparison.rows
        for metric, score in row.scores.items()
        if score.mean is not None and row.finished == row.planned
    }
    tracker.finish([results.out / name for name in AGGREGATE_FILES], means, results.complete)
