"""Runs the benchmarks of this folder, and copies what holds nothing per patient to results/tcga-hipt/."""

import os
from argparse import ArgumentParser
from pathlib import Path

import yaml

import milbench
from milbench.files import write_together
from milbench.reporting.write import AGGREGATE_FILES

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
# Each after those whose trials it reuses.
BENCHMARKS = (
    *("nsclc", "nsclc-sites", "luad", "luad-test-epoch", "blca", "blca-test-epoch"),
    *("blca-ablation", "blca-clusters", "nsclc-to-rcc"),
)
SURVIVAL = ("luad", "luad-test-epoch", "blca", "blca-test-epoch")
# Not `cost`: its times depend on what else the machine was doing.
FIGURES = ("differences", "sweep", "roc", "kaplan_meier", "learning", "clusters")


def export(run: Path, to: Path, data: Path) -> None:
    """The copy of resolved.yaml names `data`, so that it tells nothing of where this run's data lay."""
    names = [*AGGREGATE_FILES, *(f"figures/{figure}.png" for figure in FIGURES)]
    files = {name: (run / name).read_bytes() if (run / name).exists() else None for name in names}
    resolved = yaml.safe_load((run / "resolved.yaml").read_bytes())
    for cohort in filter(None, (resolved, resolved.get("fewshot", {}).get("target"))):
        cohort["data"]["root"] = os.path.relpath(data, to)
    write_together(to, {**files, "resolved.yaml": yaml.safe_dump(resolved, sort_keys=False, allow_unicode=True)})


def main() -> None:
    parser = ArgumentParser("python -m benchmarks.capped", description=__doc__)
    parser.add_argument("--data", type=Path, metavar="DIR", help="the data folder (default: data)")
    parser.add_argument("--download", action="store_true", help="fetch the public data that it lacks")
    options, published, runs = parser.parse_args(), ROOT / "results/tcga-hipt", {}
    for name in BENCHMARKS:
        try:
            results = milbench.run(HERE / f"{name}.yaml", data=options.data, download=options.download)
        except milbench.InputError as error:
            parser.exit(2, f"Error in {name}: {error}\n")
        if not results.complete:
            parser.exit(1, f"Some trials of {name} failed, so it is not published.\n")
        export(results.out, published / name, ROOT / "data")
        runs[name] = results.out
        if name == SURVIVAL[-1]:
            milbench.report(*(runs[name] for name in SURVIVAL), out=published / "survival")


if __name__ == "__main__":
    main()
