"""Test AUC in bfloat16 and in float32, on the same folds and seeds."""

import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path

import milbench
from benchmarks.speed.common import Options, table, write_benchmark

NSCLC = Path(__file__).parents[1] / "nsclc.yaml"
METHODS = ("abmil", "ptcmil")
SIZES = (800, 1500)
SEEDS = 3


def _rows(cohort: str, file: Path, keys: dict[str, object], options: Options) -> Iterator[list[str]]:
    methods, seeds = list(options.methods or METHODS), list(range(options.scaled(SEEDS, 2)))
    keys = keys | {
        "aggregators": methods,
        "seeds": seeds,
        "compute.device": options.device,
        "compute.threads": options.threads,
    }
    by_seed = {}
    for precision in ("float32", "bfloat16"):
        with redirect_stdout(sys.stderr):
            results = milbench.run(
                file,
                data=options.data if file == NSCLC else None,
                out=options.scratch / f"{file.stem}-{precision}",
                overrides=keys | {"train.precision": precision},
                ray=False,
            )
        if not results.complete:
            raise RuntimeError(f"a trial failed in {precision}")
        by_seed[precision] = results.scores.query("metric == 'auc'").groupby(["aggregator", "seed"]).value.mean()
    by_seed["difference"] = by_seed["bfloat16"] - by_seed["float32"]
    for method in methods:
        yield [cohort, method, *(f"{aucs[method].mean():.3f} ± {aucs[method].std():.3f}" for aucs in by_seed.values())]


def run(options: Options) -> Iterator[str]:
    sizes = options.sizes or SIZES
    # Large lesions, so that a short training learns something.
    cohort = {"patients": 60, "patches": (min(sizes), max(sizes)), "width": 64, "lesion_share": (0.1, 0.3)}
    file = write_benchmark(milbench.simulate(options.scratch / "cohort", **cohort), options, aggregators=["abmil"])
    keys: dict[str, object] = {"splits.folds": 2, "train.epochs": options.scaled(3)}
    rows = list(_rows(f"simulated, {min(sizes):,} to {max(sizes):,} patches", file, keys, options))
    if options.data:
        rows += _rows("tcga_nsclc", NSCLC, keys | {"train.epochs": options.scaled(1)}, options)
    yield table(
        "Test AUC, averaged over 2 folds of short training: mean ± standard deviation over the seeds.",
        ["Cohort", "Method", "float32", "bfloat16", "bfloat16 less float32, seed by seed"],
        rows,
    )
