import shutil
from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest

import milbench
from milbench import InputError
from tests.project import ABMIL, mlflow_client, tracked_runs


def test_a_parent_holds_the_tables_and_a_child_each_trial(project):
    results = project.run(aggregators=[ABMIL | {"label": "a+b@c"}])
    (parent,), children = tracked_runs(project.out)
    client = mlflow_client(project.out)
    assert {"table.md", "table.tex", "table.csv"} <= (
        stored := {f.path for f in client.list_artifacts(parent.info.run_id)}
    )
    assert not stored & {"predictions.csv", "splits.csv", "report.html"}
    assert parent.data.metrics["features.a_b_c.auc"] == results.table.auc_mean.item()
    assert "simulated" in parent.info.run_name
    for child, (_, record) in zip(
        sorted(children, key=lambda run: run.data.params["fold"]), results.finished, strict=True
    ):
        assert child.data.tags["mlflow.parentRunId"] == parent.info.run_id
        assert (child.data.params["settings.embed_dim"], child.data.params["train.precision"]) == ("16", "float32")
        assert child.data.metrics["auc"] == record["metrics"]["auc"]
        curve = client.get_metric_history(child.info.run_id, "val_loss")
        assert [point.value for point in curve] == [epoch["val_loss"] for epoch in record["curves"]]


def test_reruns_add_no_duplicates_and_mark_the_trials_that_left_the_table(project):
    project.run()
    project.run()
    milbench.report(project.out)
    project.run(train={"epochs": 1})
    parents, children = tracked_runs(project.out)
    assert len(parents) == 1
    marks = sorted((run.data.params["train.epochs"], run.data.tags["milbench.in_table"]) for run in children)
    assert marks == [("1", "True")] * 2 + [("2", "False")] * 2


def test_a_lost_store_is_refilled_and_a_half_written_run_replaced(project):
    project.run()
    shutil.copy(project.database, project.out / "mlflow.db")
    milbench.report(project.out)
    mlflow_client(project.out).update_run(tracked_runs(project.out)[1][0].info.run_id, status="RUNNING")
    project.run()
    assert [run.info.status for run in tracked_runs(project.out)[1]] == ["FINISHED"] * 2


def test_a_copied_folder_keeps_its_artifacts_to_itself(project):
    project.run()
    copy = shutil.copytree(project.out, project.folder / "copy")
    milbench.report(copy)
    assert Path(unquote(urlparse(tracked_runs(copy)[0][0].info.artifact_uri).path)).is_relative_to(copy)


def test_a_deleted_experiment_is_named_before_training(project):
    project.run()
    client = mlflow_client(project.out)
    client.delete_experiment(client.get_experiment_by_name("benchmark").experiment_id)
    with pytest.raises(InputError, match="'benchmark' was deleted"):
        project.run(seeds=[1])
    assert len(project.records()) == 2


def test_a_store_named_by_the_environment_is_not_used(project, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{project.folder}/elsewhere.db")
    project.run()
    assert len(tracked_runs(project.out)[1]) == 2
    assert not (project.folder / "elsewhere.db").exists()


def test_children_beyond_one_page_are_not_logged_again(project, monkeypatch):
    monkeypatch.setattr("milbench.experiment.mlflow_store.PAGE", 2)
    project.run(seeds=[0, 1, 2], train={"epochs": 1})
    project.run(seeds=[0, 1, 2, 3], train={"epochs": 1})
    assert len(tracked_runs(project.out)[1]) == 8
