import h5py
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score

import milbench
from tests.project import ABMIL, GRADING, PTCMIL, SIZE, SURVIVAL

METHODS = [ABMIL | {"train": {"balance": True}}, PTCMIL, {"name": "panther", "prototypes": 2}]


def fixed_split(project):
    """Patients, with `val` as the test part, as in the paper's survival splits."""
    patients = project.labels().patient.unique().tolist()
    pd.DataFrame({"train": pd.Series(patients[:36]), "val": pd.Series(patients[36:])}).to_csv(
        project.folder / "splits_0.csv"
    )
    return patients[36:]


@pytest.mark.parametrize("task", [{"data": {}}, SURVIVAL], ids=["classification", "survival"])
def test_the_test_part_changes_no_weight_and_no_chosen_epoch(project, task):
    held_out = fixed_split(project)
    keys = task | {"splits": {"files": "splits_0.csv"}, "aggregators": METHODS, "train": {"epochs": 3, "lr": 0.01}}
    keys["data"] = keys["data"] | {"standardize": True}
    first = project.run(**keys)
    table = project.labels()
    tested = table.patient.isin(held_out)
    table.loc[tested, "label"] = table.label[tested].map({"normal": "tumour", "tumour": "normal"})
    table.loc[tested, ["months", "event"]] = np.c_[table.months[tested] * 7, 1 - table.event[tested]]
    project.save_labels(table)
    for slide in table.slide_id[tested]:
        with h5py.File(project.folder / f"features/{slide}.h5", "r+") as file:
            file["features"][...] = file["features"][()] * 3 + 1
    second = project.run(**keys)

    assert set(second.predictions.patient) == set(held_out)
    for (_, old), (_, new) in zip(first.finished, second.finished, strict=True):
        assert old["hash"] != new["hash"]
        assert [old[key] for key in ("best_epoch", "curves", "task")] == [
            new[key] for key in ("best_epoch", "curves", "task")
        ]
        torch.testing.assert_close(project.weights(old["hash"]), project.weights(new["hash"]), rtol=0, atol=0)


def test_labels_are_learnt_and_shuffled_labels_are_not(project):
    milbench.simulate(project.folder / "large", **SIZE | {"patients": 500})
    data = {"root": "large"}
    assert project.run(data=data).table.auc_mean.item() > 0.85
    table = pd.read_csv(project.folder / "large/labels.csv")
    by_patient = table.groupby("patient").label.first()
    shuffled = dict(zip(by_patient.index, np.random.default_rng(0).permutation(by_patient), strict=True))
    table.assign(label=table.patient.map(shuffled)).to_csv(project.folder / "large/labels.csv", index=False)
    assert project.run(data=data).table.auc_mean.item() == pytest.approx(0.5, abs=0.07)


def test_the_result_files_agree_with_each_other(project):
    project.run(seeds=[0, 1])
    scores, predictions, splits = (
        pd.read_csv(project.out / f"{name}.csv") for name in ("scores", "predictions", "splits")
    )
    assert list(scores) == ["features", "aggregator", "fold", "seed", "metric", "value", "n"]
    assert list(predictions) == [
        "features",
        "aggregator",
        "fold",
        "seed",
        "id",
        "patient",
        "label",
        "p_normal",
        "p_tumour",
    ]
    assert list(splits) == ["fold", "id", "patient", "part"]
    labels = project.labels().set_index("slide_id")
    assert predictions.label.tolist() == labels.label[predictions.id].tolist()
    aucs = scores.query("metric == 'auc'")
    for row in aucs.itertuples():
        rows = predictions[(predictions.fold == row.fold) & (predictions.seed == row.seed)]
        assert set(rows.id) == set(splits[(splits.fold == row.fold) & (splits.part == "test")].id)
        assert (row.value, row.n) == (pytest.approx(roc_auc_score(rows.label == "tumour", rows.p_tumour)), len(rows))
    assert predictions.groupby("id").p_tumour.nunique().eq(2).all()
    table = (project.out / "table.md").read_text()
    assert f"**{aucs.value.mean():.3f} ± {aucs.value.std():.3f}**" in table
    assert f"{len(labels)} slides of 48 patients" in table
    assert "lowest validation loss" in table
    for name in ("table.md", "table.tex", "table.csv"):
        assert "simulated" in (project.out / name).read_text()


def test_survival_is_scored_per_patient_and_either_flag_gives_the_same(project):
    table = project.labels()
    project.save_labels(table.assign(alive=1 - table.event))
    by_event = project.run(**SURVIVAL).predictions
    assert sorted(by_event.id) == sorted(table.patient.unique())
    assert list(by_event)[-3:] == ["time", "event", "risk"]
    by_censoring = project.run(task="survival", data={"time": "months", "censored": "alive", "classes": None})
    pd.testing.assert_frame_equal(by_censoring.predictions, by_event)
    assert set(by_censoring.scores.metric) == {"c_index", "c_index_uno"}


def test_grading_adds_kappa(project):
    assert set(project.run(**GRADING).scores.metric) == {"kappa", "auc", "accuracy", "balanced_accuracy", "macro_f1"}


def test_picking_the_epoch_on_the_test_part_is_printed_under_every_table(project):
    results = project.run(selection="best_test_score", train={"epochs": 4, "lr": 0.01}, **SURVIVAL)
    for _, record in results.finished:
        assert record["metrics"]["c_index"] == max(epoch["val_c_index"] for epoch in record["curves"])
    assert "val" not in set(results.splits.part)
    for name in ("table.md", "table.tex", "table.csv"):
        assert "DEPARTURE" in (project.out / name).read_text()


def test_an_aggregators_own_train_overrides_the_benchmarks_which_overrides_the_recipe(project):
    results = project.run(aggregators=["dsmil", ABMIL | {"train": {"epochs": 2}}], train={"epochs": 1})
    recipes = {planned["aggregator"]: record["identity"]["train"] for planned, record in results.finished}
    assert (recipes["dsmil"]["epochs"], recipes["dsmil"]["betas"], recipes["abmil"]["epochs"]) == (1, [0.5, 0.9], 2)
    assert results.table.undertrained.tolist()[0]
