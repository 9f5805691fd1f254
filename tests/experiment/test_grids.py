import pytest

import milbench
from milbench import InputError
from tests.project import ABMIL, PTCMIL


def test_a_grid_gives_a_row_per_value_and_a_new_value_trains_only_itself(project):
    def sweep(values):
        return project.run(aggregators=[PTCMIL | {"heads": 2, "clusters": {"grid": values}}], train={"epochs": 1})

    assert sweep([2, 3]).table.aggregator.tolist() == ["ptcmil (clusters=2)", "ptcmil (clusters=3)"]
    before = project.records()
    assert len(sweep([2, 3, 4]).table) == 3
    after = project.records()
    assert before.items() <= after.items()
    assert [after[name]["identity"]["settings"]["clusters"] for name in after.keys() - before.keys()] == [4, 4]


def test_grids_of_settings_and_of_the_recipe_multiply(project):
    file = project.write(aggregators=[ABMIL | {"dropout": {"grid": [0, 0.25]}}], train={"lr": {"grid": ["1e-3", 0.01]}})
    planned = milbench.run(file, out=project.out, dry_run=True).manifest["trials"]
    assert len({trial["hash"] for trial in planned}) == 8
    assert planned[0]["aggregator"] == "abmil (dropout=0, train.lr=0.001)"
    assert not project.out.exists()


def test_tuning_picks_by_validation_loss_in_each_fold_and_states_its_budget(project):
    results = project.run(train={"epochs": 2, "lr": {"tune": [1e-6, 0.02, 3.0]}})
    assert results.table.aggregator.tolist() == ["abmil (tuned: 3 candidates)"]
    for fold in (0, 1):
        candidates = [record for record in project.records().values() if record["identity"]["fold"] == fold]
        best = min(candidates, key=lambda record: min(epoch["val_loss"] for epoch in record["curves"]))
        assert len(candidates) == 3
        assert results.tuning.query("fold == @fold").value.item() == best["identity"]["train"]["lr"]
        assert results.scores.query("fold == @fold and metric == 'auc'").value.item() == best["metrics"]["auc"]


def test_a_tuned_row_is_incomplete_while_a_candidate_is_missing(project):
    results = project.run(train={"epochs": 1, "lr": {"tune": [0.01, 1e30]}})
    assert not results.complete
    assert results.scores.empty


def test_one_aggregator_can_appear_under_several_labels_and_equal_rows_share_their_trials(project):
    rows = [ABMIL, ABMIL | {"label": "again"}, ABMIL | {"label": "no dropout", "dropout": 0}]
    assert project.run(aggregators=rows).table.aggregator.tolist() == ["abmil", "again", "no dropout"]
    assert len(project.records()) == 4


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"train": {"lr": {"grid": []}}}, "lr needs a list of values"),
        ({"train": {"lr": {"grid": [0.1, 0.1]}}}, "lr lists a value twice"),
        ({"train": {"lr": {"tune": [0.1, -1]}}}, "lr must be above 0"),
        ({"train": {"lr": {"tune": [0.1, 1]}}, "selection": "best_test_score"}, "Tuning needs a validation part"),
        ({"aggregators": [PTCMIL | {"clusters": {"grid": [3, "many"]}}]}, "'clusters' cannot be 'many'"),
        (
            {
                "aggregators": [
                    {"name": "abmil"} | {key: {"grid": list(range(1, 999))} for key in ("embed_dim", "attention_dim")}
                ]
            },
            "the limit is 100,000",
        ),
    ],
)
def test_bad_grids_are_refused(project, keys, message):
    with pytest.raises(InputError, match=message):
        milbench.check(project.write(**keys))
