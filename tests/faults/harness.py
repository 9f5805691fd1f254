"""An aggregator that misbehaves on cue, and ways to watch real processes."""

import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest

from tests.project import MY_POOL

# At each epoch it notes where it runs. A file called `<action>-<width>-<epoch>` makes it act there.
PUPPET = """
import os, signal, time
from pathlib import Path
from torch import nn
from milbench import Aggregator, Output, register

CUES = Path(__file__).parent / "cues"

@register("puppet")
class Puppet(Aggregator):
    def __init__(self, in_dim, task, width: int = 4):
        super().__init__()
        self.width = width
        self.net = nn.Sequential(nn.Linear(in_dim, width), nn.Dropout(0.3), nn.Linear(width, task.out_dim))

    def forward(self, bag):
        return Output(self.net(bag.features).mean(0))

    def start_epoch(self, epoch, epochs):
        with (CUES / "log").open("a") as log:
            place = [os.environ.get(name) or "-" for name in ("NODE", "CUDA_VISIBLE_DEVICES")]
            print(self.width, epoch, os.getpid(), *place, file=log)
        cue = lambda action: CUES / f"{action}-{self.width}-{epoch}"
        if cue("die-once").exists() or cue("die").exists():
            cue("die-once").unlink(missing_ok=True)
            os.kill(os.getpid(), signal.SIGKILL)
        if cue("crowded-once").exists():
            cue("crowded-once").unlink()
            raise __import__("torch").OutOfMemoryError("CUDA out of memory")
        if cue("raise").exists():
            raise MemoryError("too large")
        while cue("wait").exists():
            time.sleep(0.05)
"""
INSTALLED_POOL = MY_POOL.replace("my_pool", "packaged")


class Puppets:
    """One trial for each width: a single split, so that a cue means one trial."""

    def __init__(self, project, widths, more=()):
        self.project, self.cues = project, project.folder / "cues"
        self.cues.mkdir()
        (self.cues / "log").touch()
        patients = project.labels().patient.unique()
        rows = "".join(f"{name},{'test' if n % 3 == 0 else 'train'}\n" for n, name in enumerate(patients))
        (project.folder / "split.csv").write_text("case_id,fold_0\n" + rows)
        self.keys = {
            "aggregators": [*({"name": "puppet", "label": f"w{width}", "width": width} for width in widths), *more],
            "plugins": project.plugin(PUPPET, "puppet.py"),
            "splits": {"files": "split.csv"},
            "train": {"epochs": 4, "lr": 0.01},
            "compute": {"checkpoint_seconds": 0, "device": "cpu"},
        }
        self.file = project.write(**self.keys)

    def cue(self, *names):
        for name in names:
            (self.cues / name).touch()

    def release(self):
        for path in self.cues.glob("*-*"):
            path.unlink()

    def log(self, width):
        """Rows of epoch, process, node and GPU."""
        rows = [line.split() for line in (self.cues / "log").read_text().splitlines()]
        return [row[1:] for row in rows if row[0] == str(width)]

    def epochs(self, width):
        return [int(row[0]) for row in self.log(width)]

    def undisturbed(self):
        self.release()
        return self.project.run(out="undisturbed", **self.keys).predictions


def wait_until(condition, process=None, seconds=150):
    deadline = time.monotonic() + seconds
    while not condition():
        assert process is None or process.poll() is None, process.stdout.read()
        assert time.monotonic() < deadline
        time.sleep(0.1)


def descendants(pid):
    parents = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            parents[int(path.parent.name)] = int(path.read_text().rpartition(")")[2].split()[1])
    family = [pid]
    for member in family:
        family += [child for child, parent in parents.items() if parent == member]
    return family[1:]


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


# A network of its own with only loopback, and a process tree that ends with its first process.
SEALED = [
    "unshare",
    *["--map-root-user"] * bool(os.geteuid()),
    "--net",
    "--pid",
    "--fork",
    "--mount-proc",
    "--kill-child",
]
LOOPBACK_UP = "import fcntl, socket, struct; fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'lo', 0x41))"


def can_seal():
    try:
        return subprocess.run([*SEALED, "true"], capture_output=True).returncode == 0
    except OSError:
        return False


needs_namespaces = pytest.mark.skipif(not can_seal(), reason="network namespaces are not available")
