import os
import socket
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import pytest

import milbench
from tests.faults.harness import LOOPBACK_UP, SEALED, Puppets, needs_namespaces, wait_until
from tests.project import ROOT

RUNS = """
import sys, milbench
file, out, hidden = sys.argv[1:]
for folder, overrides in ((out, {"compute.threads": 2}), (out, {"compute.device": "cuda"}), (hidden + "/out", {})):
    try:
        milbench.run(file, out=folder, address="127.0.0.1:6379", overrides=overrides)
    except milbench.InputError as error:
        print("Refused:", error, file=sys.stderr)
sys.exit(not milbench.run(file, out=out, address="127.0.0.1:6379").complete)
"""


@needs_namespaces
def test_a_cluster_refuses_what_it_cannot_do_and_survives_the_loss_of_a_node(project):
    puppets = Puppets(project, [3, 4])
    puppets.cue("wait-3-2", "wait-4-2")
    hidden = project.output("hidden/out").parent
    with TemporaryDirectory(dir="/tmp") as ray_folder:
        environment = os.environ | {
            "BIN": str(Path(sys.executable).parent),
            "CUES": str(puppets.cues),
            "HIDDEN": str(hidden),
            "HOME": str(project.folder),
            "RAY_FOLDER": ray_folder,
            "RAY_AUTH_TOKEN": "only-for-this-test",
            "RAY_health_check_period_ms": "1000",
            "PYTHONPATH": str(ROOT),
        }
        nodes = f'"{sys.executable}" -c "{LOOPBACK_UP}" && sh "{Path(__file__).with_name("two_nodes.sh")}" "$@"'
        command = [*SEALED, "sh", "-c", nodes, "sh", sys.executable, "-c", RUNS, puppets.file, project.output(), hidden]
        run = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        try:
            wait_until(lambda: all(2 in puppets.epochs(width) for width in (3, 4)), run, seconds=280)
            width_on = {puppets.log(width)[0][2]: width for width in (3, 4)}
            puppets.cue("lose")
            (puppets.cues / f"wait-{width_on['head']}-2").unlink()
            wait_until(lambda: len(puppets.log(width_on["second"])) == 4, run)
            puppets.release()
            output = run.communicate(timeout=120)[0]
        finally:
            run.kill()
    assert run.returncode == 0, output
    assert "Refused: A trial needs 2 cores, which no node" in output
    assert "Refused: A trial needs 1 core and a GPU, which no node" in output
    assert "cannot train: it cannot see the features and the output folder" in output
    assert not project.records("hidden/out")
    moves = [(epoch, node) for epoch, _, node, _ in puppets.log(width_on["second"])]
    assert moves == [("0", "second"), ("1", "second"), ("2", "second"), ("2", "head"), ("3", "head")]
    assert not list(project.out.glob("milbench-*"))
    pd.testing.assert_frame_equal(milbench.report(project.out).predictions, puppets.undisturbed(), check_exact=True)


def test_an_address_where_nothing_listens_is_refused_at_once(project):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(milbench.InputError, match="No Ray cluster answers at 127.0.0.1"):
            milbench.run(project.write(), out=project.out, address=f"127.0.0.1:{unused.getsockname()[1]}")
