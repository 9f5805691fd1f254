"""`python -m tests.reporting.timing` prints the times in docs/statistics.md."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

from milbench.reporting.write import result_files
from tests.reporting.runs import make_run

RUNS = {
    "4 methods × 3 folds, 367 patients": (4, {"folds": 3, "patients": 367}),
    "16 methods × 5 folds × 3 seeds, 1,000 patients": (16, {"seeds": 3}),
    "The same for survival": (16, {"seeds": 3, "classes": ()}),
    "80 methods × 5 folds × 5 seeds (2,000 trials), 1,000 patients": (80, {"seeds": 5}),
    "11 methods × 5 folds, 10,000 patients in 6 grades": (11, {"patients": 10_000, "classes": tuple("012345")}),
}

if __name__ == "__main__":
    for name, (methods, options) in RUNS.items():
        with TemporaryDirectory() as folder:
            rows = {f"method {number}": 1 + number / 100 for number in range(methods)}
            results = make_run(Path(folder), rows, **{"folds": 5, "patients": 1000} | options)
            start = time.process_time()
            assert results.comparison.differences
            compared = time.process_time()
            result_files(results)
            print(f"| {name} | {compared - start:.1f} s | {time.process_time() - start:.1f} s |", flush=True)
