"""Runs the chosen suites, and prints each one's tables as Markdown."""

import os
from argparse import ArgumentParser
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from benchmarks.speed.common import Options
from milbench.experiment.hardware import usable_cores
from milbench.training.runtime import has_bfloat16

SUITES = ("step", "run", "overheads", "many_trials", "memory", "precision")


def hardware(options: Options) -> str:
    cpu = torch.cpu.get_capabilities().get("cpu_name", "CPU")
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    card = f"{torch.cuda.get_device_name()}, " if options.device == "cuda" else ""
    bfloat16 = "with" if has_bfloat16(options.device) else "without"
    return (
        f"Hardware: {card}{cpu}, {usable_cores()} cores, {memory:.0f} GiB, {bfloat16} bfloat16; "
        f"torch {torch.__version__}; threads: {options.threads}; scale: {options.scale:g}.\n"
    )


def main() -> None:
    parser = ArgumentParser("python -m benchmarks.speed", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)} (default: all)")
    add("--methods", type=lambda text: text.split(","), default=[], metavar="A,B")
    add("--sizes", type=lambda text: list(map(int, text.split(","))), default=[], metavar="N,N", help="patches")
    add("--scale", type=float, default=1.0, help="multiplies the amount of work")
    add("--spread", type=float, default=0.0, help="step: each bag's size varies by up to this share")
    add("--threads", type=int, default=1, help="of a step or a trial")
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--data", type=Path, metavar="DIR", help="precision: the folder that holds tcga_nsclc")
    given = vars(parser.parse_args())
    suites = given.pop("suites") or SUITES
    if unknown := set(suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(sorted(unknown))}")
    if given["device"] == "cuda" and not torch.cuda.is_available():
        parser.error("torch sees no GPU")
    for suite in suites:
        with TemporaryDirectory(prefix="speed-") as scratch:
            os.environ["MILBENCH_CACHE"] = f"{scratch}/cache"
            options = Options(**given, scratch=Path(scratch))
            for text in import_module(f"benchmarks.speed.{suite}").run(options):
                print(text, flush=True)
            print(hardware(options), flush=True)


if __name__ == "__main__":
    main()
