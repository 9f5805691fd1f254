"""A user's folder: a small simulated cohort, and benchmark files for it."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml
from safetensors.torch import load_file

import milbench
from milbench.registry.lookup import installed

ROOT = Path(__file__).parent.parent
REAL_DATA = ROOT.parent / "shared" / "data"
needs_real_data = pytest.mark.skipif(not REAL_DATA.is_dir(), reason="the real cohorts are not here")

BUILT_IN = sorted(point.name for point in installed() if point.dist.name == "milbench")
SIZE = {"patients": 48, "patches": (6, 14), "width": 8, "lesion_share": (0.3, 0.5)}
ABMIL = {"name": "abmil", "embed_dim": 16, "attention_dim": 8}
PTCMIL = {"name": "ptcmil", "width": 20, "landmarks": 8}
SURVIVAL = {"task": "survival", "data": {"time": "months", "event": "event", "classes": None}}
GRADING = {"task": "grading", "data": {"label": "grade", "classes": None}}

MY_POOL = """
from torch import nn
from milbench import Aggregator, Bag, Output, Task, register

@register("my_pool")
class MyPool(Aggregator):
    def __init__(self, in_dim: int, task: Task, width: int = 128) -> None:
        super().__init__()
        self.embed = nn.Linear(in_dim, width)
        self.classifier = nn.Linear(width, task.out_dim)

    def forward(self, bag: Bag) -> Output:
        return Output(logits=self.classifier(self.embed(bag.features).relu().mean(0)))
"""


class Project:
    def __init__(self, folder, database):
        self.folder, self.database, self.out = folder, database, folder / "out"
        milbench.simulate(folder, **SIZE)

    def write(self, file="benchmark.yaml", data=None, **keys):
        data = {
            "features": "features",
            "labels": "labels.csv",
            "patient": "patient",
            "classes": ["normal", "tumour"],
        } | (data or {})
        defaults = {"task": "classification", "splits": {"folds": 2}, "train": {"epochs": 2, "lr": 0.01}}
        path = self.folder / file
        path.write_text(yaml.safe_dump(defaults | {"data": data, "aggregators": [ABMIL]} | keys, sort_keys=False))
        return path

    def plugin(self, source=MY_POOL, file="my_pool.py"):
        (self.folder / file).write_text(source)
        return [file]

    def output(self, name="out"):
        """An output folder with an empty MLflow store: making one anew takes seconds."""
        out = self.folder / name
        if not out.exists():
            out.mkdir(parents=True)
            shutil.copy(self.database, out / "mlflow.db")
        return out

    def run(self, out="out", options=None, **keys):
        """Writes the benchmark file from `keys`, and runs it in this process."""
        return milbench.run(self.write(**keys), out=self.output(out), **{"ray": False} | (options or {}))

    def start(self, *arguments, **options):
        """The real command, in a process of its own."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "cwd": ROOT}
        return subprocess.Popen([sys.executable, "-m", "milbench", *map(str, arguments)], **pipes | options)

    def labels(self):
        return pd.read_csv(self.folder / "labels.csv")

    def save_labels(self, table):
        table.to_csv(self.folder / "labels.csv", index=False)

    def records(self, out="out"):
        paths = (self.folder / out).glob("trials/[!.]*/record.json")
        return {path.parent.name: json.loads(path.read_text()) for path in paths}

    def weights(self, name, out="out"):
        return load_file(self.folder / out / "trials" / name / "weights.safetensors")


def mlflow_client(store):
    from mlflow import MlflowClient

    return MlflowClient(store if isinstance(store, str) else f"sqlite:///{store / 'mlflow.db'}")


def tracked_runs(store):
    """The parents and the children, from an output folder or an address."""
    client = mlflow_client(store)
    runs = client.search_runs(
        [experiment.experiment_id for experiment in client.search_experiments()], max_results=5000
    )
    return [[run for run in runs if ("mlflow.parentRunId" in run.data.tags) == child] for child in (False, True)]


def install_package(folder, name, source):
    """What pip leaves for a package with one aggregator. Gives the folder to put on the import path."""
    metadata = folder / f"{name}-1.0.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(f"[milbench.aggregators]\n{name} = {name}:MyPool\n")
    (folder / f"{name}.py").write_text(source)
    return folder
