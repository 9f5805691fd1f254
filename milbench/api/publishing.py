"""Writes a run's result files and mirrors them into MLflow."""

import json
from contextlib import suppress
from pathlib import Path

from milbench import cache, reporting
from milbench.console import warn
from milbench.errors import InputError
from milbench.experiment.manifest import manifest_file
from milbench.experiment.tracking import DATABASE, Tracker
from milbench.files import digest, write_together
from milbench.reporting.comparison import Comparison
from milbench.reporting.results import Results
from milbench.reporting.side_by_side import summarise
from milbench.reporting.write import AGGREGATE_FILES, result_files


def publish(results: Results, tracker: Tracker | None) -> None:
    out, manifest = results.out, results.manifest
    files = result_files(results) | manifest_file(manifest)
    write_together(out, files)
    try:
        tracker = tracker or Tracker(out, manifest, manifest["tracking_uri"])
    except InputError as error:
        warn(str(error))
        return
    means = {
        f"{row.features}.{row.aggregator}.{metric}": score.mean
        for row in results.comparison.rows
        for metric, score in row.scores.items()
        if score.mean is not None and row.complete
    }
    tables = [out / name for name in AGGREGATE_FILES if files.get(name)]
    tracker.finish(tables, means, json.dumps(summarise(results)), results.complete)
    if not tracker.uri and not tracker.broken:
        names = [DATABASE, *(name for name, content in files.items() if content is not None)]
        cache.remember("reports", str(out), [names, _state(results, names), results.comparison.to_json()])


def is_published(results: Results) -> bool:
    """Whether publishing would change nothing. Statistics, figures and MLflow take seconds that a rerun can save."""
    with suppress(OSError):
        if (remembered := cache.recall("reports", str(results.out))) and remembered[1] == _state(
            results, remembered[0]
        ):
            results.comparison = Comparison.from_json(remembered[2])
            return True
    return False


def _state(results: Results, names: list[str]) -> str:
    code = sorted(path for path in Path(reporting.__file__).parent.rglob("*.*") if path.suffix != ".pyc")
    files = [*code, *sorted(results.out.glob("trials/*/record.json")), *(results.out / name for name in names)]
    return digest([results.manifest, cache.stamp(files)])
