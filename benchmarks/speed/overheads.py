"""What the commands cost besides training."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import median

import milbench
from benchmarks.speed.common import Options, seconds_of, table, write_benchmark
from milbench.experiment.hardware import usable_cores
from milbench.experiment.manifest import read_manifest
from milbench.reporting.results import Results

FOLDS = 5
SMALL_PATIENTS, LARGE_PATIENTS, LARGE_SEEDS = 60, 1000, 6


def _commands(options: Options, patients: int, seeds: int) -> dict[str, float]:
    folder = milbench.simulate(options.scratch / f"cohort{patients}", patients=patients)
    # One update an epoch of a tiny model, so that nearly all of the time is overhead.
    keys = {"aggregators": [{"name": "mean", "embed_dim": 4}], "train": {"epochs": 1, "accumulate": 10**6}}
    # One worker, so that the time between two trials is all scheduling and tracking.
    alone = replace(options, threads=usable_cores())
    file = write_benchmark(folder, alone, splits={"folds": FOLDS}, seeds=list(range(seeds)), **keys)
    run = ("run", file, "--out", folder / "out")
    times = {"`check`, first time": seconds_of("check", file), "`check`, again": seconds_of("check", file)}
    whole = seconds_of(*run)
    times["`run` with nothing to train"] = seconds_of(*run)
    times["`report`"] = seconds_of("report", folder / "out")
    records = [record for _, record in Results(folder / "out", read_manifest(folder / "out")).finished]
    span = max(r["started"] + r["seconds"] for r in records) - min(r["started"] for r in records)
    times["`run`, before its first trial and after its last"] = whole - span
    times["Scheduling and tracking, per trial"] = (span - sum(r["seconds"] for r in records)) / (len(records) - 1)
    return times


def run(options: Options) -> Iterator[str]:
    sizes = [(SMALL_PATIENTS, 2), (options.scaled(LARGE_PATIENTS, SMALL_PATIENTS + 1), options.scaled(LARGE_SEEDS, 2))]
    small, large = (_commands(options, *size) for size in sizes)
    help_time = median(seconds_of("--help") for _ in range(5))
    yield table(
        "Seconds, start-up included, on simulated cohorts of small bags.",
        ["", *(f"{patients:,} patients, {seeds * FOLDS} trials" for patients, seeds in sizes)],
        [["`--help`", f"{help_time:.2f}", ""], *([name, f"{small[name]:.2f}", f"{large[name]:.2f}"] for name in small)],
    )
