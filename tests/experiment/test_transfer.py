import math
import shutil
from collections import Counter

import pandas as pd
import pytest
import torch

import milbench
from milbench import Bag, Classification, InputError
from milbench.data.dataset import BagDataset
from milbench.data.store import StoredSlide
from milbench.registry.lookup import Registry
from milbench.training.adaptation import PROBED_BAGS, Embedded, ready_for_adaptation
from tests.project import ABMIL, BUILT_IN, MY_POOL, PTCMIL, SIZE, SURVIVAL


def other_cohort(project, **size):
    """Other people, under other ids."""
    folder = milbench.simulate(project.folder / "other", **SIZE | {"seed": 1, "patients": 80} | size)
    table = pd.read_csv(folder / "labels.csv")
    table.assign(patient="x" + table.patient).to_csv(folder / "labels.csv", index=False)
    return {"features": "other/features", "labels": "other/labels.csv", "patient": "patient"}


def change_other(project, change):
    path = project.folder / "other/labels.csv"
    change(pd.read_csv(path)).to_csv(path, index=False)


@pytest.fixture
def fewshot(project):
    """To four grades, from two classes."""
    project.write("target.yaml", task="grading", data=other_cohort(project) | {"label": "grade", "classes": None})
    return {"target": "target.yaml", "shots": 10, "train": {"epochs": 2}}


def of_kind(project, child, out="out"):
    return [record for record in project.records(out).values() if ("parent" in record["identity"]) == child]


def test_only_the_classifier_and_the_prompts_move(project, fewshot):
    results = project.run(aggregators=[ABMIL, PTCMIL, {"name": "panther", "prototypes": 2}], fewshot=fewshot)
    assert results.complete
    assert {"kappa", "auc"} <= set(results.scores.metric)
    assert list(results.predictions)[-4:] == ["p_0", "p_1", "p_2", "p_3"]
    for record in of_kind(project, child=True):
        source, adapted = project.weights(record["identity"]["parent"]), project.weights(record["hash"])
        moved = {name.split(".")[1] for name in source if not source[name].equal(adapted[name])}
        assert moved == ({"classifier", "prompts"} if record["identity"]["aggregator"] == "ptcmil" else {"classifier"})
        assert record["best_epoch"] == 2


def test_draws_are_balanced_shared_by_all_methods_and_outside_the_test_part(project, fewshot):
    results = project.run(aggregators=[ABMIL, "mean"], fewshot=fewshot | {"draws": 2})
    draws = {}
    for record in of_kind(project, child=True):
        draws.setdefault((record["identity"]["fold"], record["identity"]["draw"]), set()).add(
            record["identity"]["split"]
        )
    assert [len(splits) for splits in draws.values()] == [1] * 4
    assert len(set.union(*draws.values())) == 4
    assert results.splits.groupby(["fold", "patient"]).part.nunique().max() == 1

    shots = project.run(fewshot=fewshot).splits.query("part == 'train' and fold == 0").id
    grades = pd.read_csv(project.folder / "other/labels.csv").set_index("slide_id").grade
    assert sorted(Counter(grades[shots]).values()) == [2, 2, 3, 3]


def test_no_target_label_but_the_shots_reaches_the_weights(project, fewshot):
    ids = pd.read_csv(project.folder / "other/labels.csv").drop_duplicates("patient").slide_id.tolist()
    (project.folder / "splits").mkdir()
    for fold in (0, 1):
        parts = {"train": ids[:50], "val": ids[50:60], "test": ids[60:]}
        pd.DataFrame({part: pd.Series(members) for part, members in parts.items()}).to_csv(
            project.folder / f"splits/splits_{fold}.csv"
        )
    fewshot["target"] = {"extends": "target.yaml", "splits": {"files": "splits"}}
    first = project.run(fewshot=fewshot)
    change_other(project, lambda t: t.assign(grade=t.grade.where(~t.slide_id.isin(ids[50:]), 3 - t.grade)))
    second = project.run(fewshot=fewshot)
    for (old, _), (new, _) in zip(first.finished, second.finished, strict=True):
        assert old["hash"] != new["hash"]
        torch.testing.assert_close(project.weights(old["hash"]), project.weights(new["hash"]), rtol=0, atol=0)


def test_source_trials_of_a_neighbouring_run_are_reused(project, fewshot):
    project.run(out="source")
    project.run(fewshot=fewshot, reuse="source")
    assert {record["hash"]: record for record in of_kind(project, child=False)} == project.records("source")


def test_a_failed_source_trial_skips_its_dependants(project, fewshot, capsys):
    results = project.run(aggregators=[ABMIL | {"train": {"lr": 1e30}}, "mean"], fewshot=fewshot)
    assert "Skipped 2 trials whose source trial failed" in capsys.readouterr().err
    assert results.table.finished.tolist() == [0, 2]


def test_a_ten_line_plugin_adapts_and_each_shot_is_embedded_once(project, fewshot):
    counting = MY_POOL.replace("return Output", "CALLS.append(self.classifier.out_features)\n        return Output")
    keys = {"plugins": project.plugin(counting + "CALLS = []\n")}
    results = project.run(aggregators=["my_pool"], fewshot=fewshot | {"train": {"epochs": 50}}, **keys)
    calls = Registry([project.folder / "my_pool.py"]).get("my_pool").forward.__globals__["CALLS"]
    probes = 2 * PROBED_BAGS + 1
    assert calls.count(4) == 2 * (10 + probes) + len(results.predictions)


@pytest.mark.parametrize("name", BUILT_IN)
def test_embeddings_are_cached_exactly_where_they_cannot_change(name):
    shots = BagDataset([[StoredSlide(torch.randn(9, 8), None)] for _ in range(4)])
    learner = ready_for_adaptation(milbench.create(name, in_dim=8, task=Classification(2)), Classification(3), shots)
    # PANTHER has a frozen stage of its own; CLAM-MB needs new attention branches for three classes.
    assert isinstance(learner, Embedded) == (
        name not in {"clam_mb", "dgrmil", "dsmil", "dtfd", "max", "panther", "ptcmil"}
    )
    if isinstance(learner, Embedded):
        bag = Bag(torch.randn(5, 8))
        torch.testing.assert_close(learner.eval().classify(learner.encode(bag)).logits, learner.model(bag).logits)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"shots": 500}, "has only"),
        ({"shots": 3}, "too few to show each of the target's 4 labels"),
        ({"train": {"lr": {"tune": [0.1, 0.2]}}}, "neither tune nor stop early"),
        ({"target": {"extends": "target.yaml", "splits": {"folds": 3}}}, "the source has 2 and the few-shot target 3"),
        ({"target": "source.yaml"}, "seen in training"),
    ],
)
def test_bad_fewshot_runs_are_refused(project, fewshot, change, message):
    project.write("source.yaml", splits={"folds": 2, "seed": 1})
    with pytest.raises(InputError, match=message):
        milbench.check(project.write(fewshot=fewshot | change))


def test_an_external_cohort_gets_its_own_columns_and_retrains_nothing(project):
    alone = project.run(data={"standardize": True})
    before = project.records()
    results = project.run(data={"standardize": True}, external={"Elsewhere": other_cohort(project)})
    assert before.items() <= project.records().items()
    pd.testing.assert_frame_equal(results.predictions, alone.predictions)
    slides = len(pd.read_csv(project.folder / "other/labels.csv"))
    assert results.external_predictions.groupby(["cohort", "fold"]).size().to_dict() == {
        ("Elsewhere", 0): slides,
        ("Elsewhere", 1): slides,
    }
    assert "Elsewhere: AUC" in (project.out / "table.md").read_text()


def test_a_one_class_cohort_has_an_accuracy_and_no_auc(project):
    external = {"cancers": other_cohort(project)}
    change_other(project, lambda table: table.query("label == 'tumour'"))
    results = project.run(external=external)
    scores = results.scores.query("fold == 0").set_index("metric").value
    assert math.isnan(scores["cancers/auc"])
    assert scores["cancers/accuracy"] == (results.external_predictions.query("fold == 0").p_tumour > 0.5).mean()
    assert "undefined" in (project.out / "table.md").read_text()


def test_a_tuned_survival_row_scores_external_cohorts_with_the_chosen_model_only(project):
    external = {"elsewhere": other_cohort(project) | SURVIVAL["data"]}
    keys = SURVIVAL | {"external": external, "train": {"epochs": 1, "lr": {"tune": [1e-3, 1e-2]}}}
    results = project.run(**keys)
    assert results.scores.query("metric == 'elsewhere/c_index_uno'").value.between(0, 1).tolist() == [True, True]
    chosen = {planned["hash"] for planned, _ in results.finished if not planned["cohort"]}
    assert {record["identity"]["parent"] for record in of_kind(project, child=True)} == chosen


def test_an_external_cohort_with_a_known_patient_bag_or_unknown_class_is_refused(project):
    external = other_cohort(project)
    file = project.write(external={"elsewhere": external})
    change_other(project, lambda table: table.replace({"xsim0003": "SIM0003"}))
    with pytest.raises(InputError, match="1 patient seen in training: SIM0003"):
        milbench.check(file)
    milbench.check(file, overrides=["external.elsewhere.own_ids=true"])
    shutil.copy(project.folder / "features/sim0005_0.h5", project.folder / "other/features/sim0007_0.h5")
    with pytest.raises(InputError, match="identical to ones seen in training: sim0007_0"):
        milbench.check(file, overrides=["external.elsewhere.own_ids=true"])
    change_other(project, lambda table: table.replace({"normal": "benign"}))
    with pytest.raises(InputError, match="elsewhere.*'benign'"):
        milbench.check(file)


def test_an_external_cohort_of_another_width_is_refused(project):
    with pytest.raises(InputError, match="width 9, but the models are trained on features of width 8"):
        milbench.check(project.write(external={"elsewhere": other_cohort(project, width=9)}))


def test_an_external_cohorts_time_unit_changes_no_score(project):
    keys = SURVIVAL | {"external": {"elsewhere": other_cohort(project) | SURVIVAL["data"]}}
    in_months = project.run(**keys).table
    change_other(project, lambda table: table.assign(months=table.months * 32))
    pd.testing.assert_frame_equal(project.run(**keys).table, in_months)
