"""Whether the driver's memory and the cost of a trial stay level over a long plan. Reads Linux's /proc."""

import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pandas as pd

import milbench
from benchmarks.speed.common import Options, seconds_of, table, write_benchmark

FOLDS, SEEDS, STRETCHES = 5, 400, 4


def run(options: Options) -> Iterator[str]:
    folder, seeds = milbench.simulate(options.scratch / "cohort", patients=40), options.scaled(SEEDS, STRETCHES)
    keys = {"aggregators": [{"name": "mean", "embed_dim": 4}], "train": {"epochs": 1, "accumulate": 10**6}}
    file = write_benchmark(folder, options, splits={"folds": FOLDS}, seeds=list(range(seeds)), **keys)
    arguments = ["run", str(file), "--out", str(out := folder / "out")]
    marks = []  # the time and the driver's resident bytes, as each trial ends
    command = [sys.executable, "-m", "milbench", *arguments]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as driver:
        for line in driver.stderr or ():
            if line.startswith("Finished"):
                marks.append(
                    (time.perf_counter(), int(Path(f"/proc/{driver.pid}/statm").read_text().split()[1]) * 4096)
                )
    rerun = seconds_of(*arguments)
    seconds_of("report", out)
    with closing(sqlite3.connect(out / "mlflow.db")) as store:
        tracked = store.execute("SELECT count(*) FROM runs").fetchone()[0] - 1
    length = len(marks) // STRETCHES
    stretches = [marks[start : start + length] for start in range(0, length * STRETCHES, length)]
    yield table(
        f"{len(marks):,} tiny trials on all cores. A rerun took {rerun:.1f} s. After that and a `report`, the table "
        f"counts {pd.read_csv(out / 'table.csv').finished.sum():,} trials and MLflow {tracked:,}.",
        ["Trials", *(f"to {length * (number + 1):,}" for number in range(STRETCHES))],
        [
            ["Seconds a trial", *(f"{(part[-1][0] - part[0][0]) / (length - 1):.3f}" for part in stretches)],
            ["The driver's memory, MiB", *(part[-1][1] >> 20 for part in stretches)],
        ],
    )
