import os

import pytest
import torch

from milbench.experiment.mlflow_store import OFFLINE
from tests.project import Project


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["MILBENCH_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def seeded_torch():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    os.environ.update(OFFLINE)
    from mlflow import MlflowClient

    path = tmp_path_factory.mktemp("store") / "mlflow.db"
    MlflowClient(f"sqlite:///{path}").search_experiments()
    return path


@pytest.fixture
def project(tmp_path, empty_store, monkeypatch):
    # Figures take seconds a run, and have their own tests.
    monkeypatch.setattr("milbench.reporting.figures.gallery.DRAWINGS", {})
    return Project(tmp_path / "project", empty_store)
