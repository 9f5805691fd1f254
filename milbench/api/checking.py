"""`check`: everything that can be known before training."""

from collections.abc import Sequence
from pathlib import Path

from milbench.console import say
from milbench.data.survey import OnRead
from milbench.experiment import notes
from milbench.experiment.benchmark import Benchmark
from milbench.experiment.benchmark_file import Overrides, load_benchmark
from milbench.experiment.study import Study, check_benchmark


def check(
    file: str | Path, *, data: str | Path | None = None, overrides: Overrides = (), download: bool = False
) -> Study:
    """Prints a summary of the benchmark's cohort and folds, or raises an InputError with every problem."""
    return announce(open_benchmark(file, data, overrides, download))[0]


def open_benchmark(file: str | Path, data: str | Path | None, overrides: Overrides, download: bool) -> Benchmark:
    benchmark = load_benchmark(Path(file), Path(data) if data else None, overrides)
    if download:
        from milbench.data.download import download as fetch

        cohorts = [benchmark.data, *benchmark.external.values()]
        cohorts += [benchmark.fewshot.target.data] if benchmark.fewshot else []
        for cohort in [cohort for cohort in cohorts if cohort.source] or [benchmark.data]:
            fetch(cohort)
    return benchmark


def announce(benchmark: Benchmark, only: Sequence[str] = (), on_read: OnRead | None = None) -> tuple[Study, list[str]]:
    """The checked study and its caveats, both printed."""
    study = check_benchmark(benchmark, only, on_read)
    say("\n  ".join(notes.summary(study)))
    caveats = notes.caveats(study)
    for caveat in caveats:
        say(f"Note: {caveat}")
    return study, caveats
