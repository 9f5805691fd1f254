import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import pytest

import milbench
from tests.faults.harness import (
    INSTALLED_POOL,
    LOOPBACK_UP,
    SEALED,
    Puppets,
    descendants,
    is_alive,
    needs_namespaces,
    wait_until,
)
from tests.project import PTCMIL, ROOT, install_package, tracked_runs

ONE_WORKER = {"SLURM_CPUS_PER_TASK": "1"}  # each takes seconds to start


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda stop: stop.name)
def test_a_stopped_run_loses_nothing_leaves_nothing_and_continues(project, stop):
    puppets = Puppets(project, [3, 4])
    puppets.cue("wait-4-2")
    with TemporaryDirectory(dir="/tmp") as temporary:
        default_interrupt = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
        run = project.start(
            "run",
            puppets.file,
            "--out",
            project.output(),
            env=os.environ | {"TMPDIR": temporary} | ONE_WORKER,
            **default_interrupt,
        )
        try:
            wait_until(lambda: project.records() and 2 in puppets.epochs(4), run)
            assert {path.stat().st_mode & 0o777 for path in Path(temporary).glob("milbench-*")} == {0o700}
            with pytest.raises(milbench.InputError, match="Another milbench command is using"):
                project.run(**puppets.keys)
            family, finished = descendants(run.pid), project.records()
        finally:
            run.send_signal(stop)
        assert run.wait(60) == (-stop if stop == signal.SIGKILL else 130)
        wait_until(lambda: not any(map(is_alive, family)), seconds=20)
        assert not list(Path(temporary).glob("milbench-*"))
        assert "Traceback" not in run.stdout.read()

    puppets.release()
    continued = project.run(**puppets.keys)
    assert finished.items() < project.records().items()
    assert (puppets.epochs(3), puppets.epochs(4)) == ([0, 1, 2, 3], [0, 1, 2, 2, 3])
    assert not list(project.out.glob("checkpoints/*"))
    assert len(tracked_runs(project.out)[1]) == 2
    pd.testing.assert_frame_equal(continued.predictions, puppets.undisturbed(), check_exact=True)


def test_only_a_dead_worker_is_retried_and_ray_gives_the_numbers_of_no_ray(project):
    puppets = Puppets(project, [3, 4, 5], more=[PTCMIL, "packaged"])
    puppets.cue("die-once-3-2", "die-4-0", "raise-5-1")
    site = install_package(project.folder / "site", "packaged", INSTALLED_POOL)
    options = {"env": os.environ | {"PYTHONPATH": str(site)}}
    run = project.start("run", puppets.file, "--out", project.output(), **options)
    output = run.communicate(timeout=280)[0]
    assert run.returncode == 1, output
    assert (puppets.epochs(3), puppets.epochs(4), puppets.epochs(5)) == ([0, 1, 2, 2, 3], [0, 0, 0], [0, 1])
    assert re.search(r"Failed: w4 .*worker died.*\(log: \S+\.log\)", output)
    assert re.search(r"Failed: w5 .*MemoryError: too large \(log: \S+\.log\)", output)
    assert re.search(r"\d/5 trials done.*\d running.* left", output)

    puppets.release()
    alone = project.start(
        "run", puppets.file, "--out", project.output("alone"), "--no-ray", "--only", "w3,ptcmil,packaged", **options
    )
    assert alone.wait(120) == 0
    assert (project.out / "predictions.csv").read_text() == (project.folder / "alone/predictions.csv").read_text()


@needs_namespaces
@pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")
def test_nothing_leaves_the_machine_and_nothing_listens_beyond_it(project):
    trace, home = project.folder / "trace", project.folder / "home"
    home.mkdir()
    # MLflow's telemetry turns itself off under pytest and CI, which would hide a missing opt-out.
    environment = {"PATH": os.environ["PATH"], "HOME": str(home)} | ONE_WORKER
    strace = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-qq",
        "-e",
        "trace=connect,bind,listen,sendto",
        "-e",
        "signal=none",
        "-o",
        trace,
    ]
    command = [sys.executable, "-m", "milbench", "run", project.write(), "--out", project.output()]
    script = f'"{sys.executable}" -c "{LOOPBACK_UP}" && "$@"'
    subprocess.run(
        [*SEALED, "sh", "-c", script, "sh", *strace, *command], env=environment, cwd=ROOT, check=True, timeout=280
    )
    calls = trace.read_text()
    addresses = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', calls))
    assert "127.0.0.1" in {address.removeprefix("::ffff:") for address in addresses}
    assert addresses <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    assert "htons(53)" not in calls
    assert not list(home.rglob("telemetry.json"))
