import os
import subprocess
import sys
from collections import Counter

import pytest

from milbench.experiment.hardware import usable_cores
from milbench.experiment.placement import sharing_for, waves
from tests.faults.harness import Puppets, wait_until
from tests.project import ROOT

GIB = 2**30

# Ray's GPUs are only bookkeeping, so the scheduler can be told of two while the trials train on the CPU.
ON_LOGICAL_GPUS = """
import sys, milbench
from milbench.experiment import ray_startup, ray_tune

real = ray_tune.RayTune.hardware
def hardware(self):
    found = real(self)
    self.device = "cuda"
    return found
ray_tune.RayTune.hardware = hardware
with ray_tune.session(ray_startup.local_ray(cores=4, gpus=2)):
    results = milbench.run(sys.argv[1], out=sys.argv[2], overrides={"compute.trials_per_gpu": 2})
sys.exit(not results.complete)
"""


@pytest.mark.parametrize(("step", "card", "trials"), [(0.1, 80, 8), (5, 80, 4), (1.5, 11, 2), (9, 11, 1), (99, 11, 1)])
def test_trials_are_packed_by_their_memory(step, card, trials):
    assert sharing_for(step * GIB, card * GIB) == trials


def test_few_trials_spread_over_the_cards_and_large_ones_keep_apart():
    assert waves("abc", lambda _: 8, gpus=4, core_slots=32) == [(1, ["a", "b", "c"])]
    assert waves("abcdef", lambda _: 8, gpus=2, core_slots=4) == [(2, list("abcdef"))]
    assert waves("Abcde", lambda trial: 1 if trial == "A" else 8, gpus=1, core_slots=8) == [
        (1, ["A"]),
        (4, list("bcde")),
    ]


def test_trials_share_both_cards_and_one_that_is_crowded_out_gets_a_whole_card(project):
    widths = [3, 4, 5, 6]
    puppets = Puppets(project, widths)
    puppets.cue("crowded-once-3-2", *(f"wait-{width}-0" for width in widths))
    command = [sys.executable, "-c", ON_LOGICAL_GPUS, puppets.file, project.output()]
    run = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, cwd=ROOT)
    try:
        wait_until(lambda: all(map(puppets.log, widths)), run)
        assert Counter(puppets.log(width)[0][3] for width in widths) == {"0": 2, "1": 2}
    finally:
        for cue in puppets.cues.glob("wait-*"):
            cue.unlink()
    output = run.communicate(timeout=200)[0]
    assert run.returncode == 0, output
    assert "Trying 1 trial again with a whole GPU" in output
    assert puppets.epochs(3) == [0, 1, 2, 2, 3]


def test_a_run_stays_inside_its_slurm_allocation_and_cpu_affinity(monkeypatch):
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        assert usable_cores() == 1
    finally:
        os.sched_setaffinity(0, allowed)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert usable_cores() == 1
