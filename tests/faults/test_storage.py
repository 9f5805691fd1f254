import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.request import ProxyHandler, build_opener

import pytest
from typer.testing import CliRunner

import milbench
from milbench import InputError
from milbench.cli.app import app
from milbench.experiment.mlflow_store import OFFLINE
from milbench.experiment.scratch import scratch_folder
from tests.faults.harness import Puppets, wait_until
from tests.project import ABMIL, tracked_runs


@contextmanager
def room_for(size):
    """Writes past this size fail, as they do on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and "mlflow.db" not in path.name}


def test_a_full_disk_is_named_and_leaves_earlier_results_whole(project):
    project.run()
    before = contents(project.out)
    (project.out / "table.md").write_bytes(b"edited")
    with room_for(2000):
        report = CliRunner().invoke(app, ["report", str(project.out)])
        with pytest.raises(InputError, match="features cannot be copied.*File too large.*TMPDIR"):
            project.run(seeds=[1])
    assert (report.exit_code, "File too large" in report.output) == (1, True)
    assert contents(project.out) == before | {project.out / "table.md": b"edited"}

    large = ABMIL | {"label": "large", "embed_dim": 2000, "attention_dim": 200}
    records = project.records()
    with room_for(2_000_000):
        assert not project.run(aggregators=[ABMIL, large], train={"epochs": 2, "lr": 0.01}).complete
    assert project.records() == records
    assert not list(project.out.rglob("*.partial"))


def test_a_folder_that_cannot_be_written_is_refused_before_training(project):
    with pytest.raises(InputError, match="/proc/results cannot be written"):
        milbench.run(project.write(), out="/proc/results")


def test_a_damaged_store_is_named_and_a_damaged_manifest_rebuilt(project):
    expected = project.run().table
    manifest = project.out / "run.json"
    manifest.write_text(manifest.read_text().replace('"fold": 1', '"fold": 0'))
    with pytest.raises(InputError, match="run.json is damaged"):
        milbench.report(project.out)
    assert project.run().table.equals(expected)
    (project.out / "mlflow.db").write_bytes(b"not a database" * 99)
    with pytest.raises(InputError, match="Delete that file"):
        project.run(seeds=[1])


def test_caches_are_private_rebuilt_when_damaged_and_can_be_cleaned(project, tmp_path, monkeypatch):
    monkeypatch.setenv("MILBENCH_CACHE", str(cache := tmp_path / "cache"))
    simulated = {"simulated": {"patients": 30, "patches": [4, 6], "width": 4}}
    expected = project.run(data=simulated).predictions
    assert {path.stat().st_mode & 0o777 for path in cache.iterdir()} == {0o700}
    index = next(cache.glob("index/*"))
    for damaged in (index.read_text()[:-40], index.read_text().replace(", 4, ", ", 5, "), "[]"):
        index.write_text(damaged)
        assert project.run(data=simulated).predictions.equals(expected)
    next(cache.glob("simulated/*/features/*")).write_bytes(b"damaged")
    assert project.run(data=simulated).predictions.equals(expected)
    assert len(project.records()) == 2

    (project.out / "checkpoints").mkdir(exist_ok=True)
    (project.out / "checkpoints/abandoned").touch()
    assert CliRunner().invoke(app, ["clean", str(project.out)]).exit_code == 0
    assert not [*cache.glob("*/*"), *project.out.glob("checkpoints/*")]
    assert len(project.records()) == 2


def test_an_abandoned_scratch_folder_is_removed_but_not_one_in_use(tmp_path):
    for name in ("milbench-abandoned/in-use", "milbench-checkout/README.md"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).touch()
    with scratch_folder(tmp_path) as first, scratch_folder(tmp_path) as second:
        assert set(tmp_path.iterdir()) == {first, second, tmp_path / "milbench-checkout"}
    assert list(tmp_path.iterdir()) == [tmp_path / "milbench-checkout"]


@contextmanager
def mlflow_server(folder, port):
    def answers():
        try:
            return build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/health", timeout=2).status == 200
        except OSError:
            return False

    store = ["--backend-store-uri", f"sqlite:///{folder}/server.db", "--artifacts-destination", folder / "artifacts"]
    command = [
        sys.executable,
        "-m",
        "mlflow",
        "server",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--workers",
        "1",
        *store,
    ]
    environment = os.environ | OFFLINE | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    server = subprocess.Popen(command, env=environment, cwd=folder, start_new_session=True, **quiet)
    try:
        wait_until(answers, server)
        yield
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def test_training_outlives_the_tracking_server_and_report_fills_the_gap(project, capfd):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    uri, secret = f"http://127.0.0.1:{port}", f"http://alice:hunter2@127.0.0.1:{port}"
    shutil.copy(project.database, project.folder / "server.db")
    puppets = Puppets(project, [3, 4, 5])
    options = {"options": {"tracking_uri": secret}}
    with pytest.raises(InputError, match=f"MLflow cannot use {uri}") as refusal:
        project.run(**puppets.keys | options)
    assert not project.records()

    puppets.cue("wait-4-1")
    with ThreadPoolExecutor() as pool:
        try:
            with mlflow_server(project.folder, port):
                running = pool.submit(project.run, **puppets.keys | options)
                wait_until(lambda: 1 in puppets.epochs(4) or running.done())
                assert len(tracked_runs(uri)[1]) == 1
        finally:
            puppets.release()
        assert running.result().complete
    with mlflow_server(project.folder, port):
        milbench.report(project.out)
        project.run(**puppets.keys | options)
        (parent,), children = tracked_runs(uri)
    assert (parent.info.status, len(children)) == ("FINISHED", 3)
    assert list((project.folder / "artifacts").rglob("table.md"))

    printed = "".join(capfd.readouterr()) + str(refusal.value)
    assert "Nothing is lost" in printed
    assert "hunter2" not in printed
    assert not [path for path, content in contents(project.folder).items() if b"hunter2" in content]
