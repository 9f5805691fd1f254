import numpy as np
import pytest

from milbench.reporting.comparison import Comparison
from milbench.reporting.ranking import _censoring_weights
from milbench.reporting.statistics.metrics import weighted_metrics
from milbench.reporting.tables import as_markdown
from tests.reporting.runs import make_run

ROWS = {"weak": 0.0, "good": 1.5, "twin": 1.5}


def scores(results, column="auc"):
    return {row.aggregator: row.scores[column] for row in results.comparison.rows}


def notes(results):
    return " ".join(results.comparison.notes)


def test_a_real_gap_is_found_and_equals_are_marked(tmp_path):
    results = make_run(tmp_path, ROWS)
    assert [score.like_best for score in scores(results).values()] == [False, True, True]
    assert all(score.low < score.mean < score.high for score in scores(results).values())
    auc = results.differences.query("metric == 'auc'").set_index("aggregator")
    assert auc.reference.tolist() == ["weak", "weak"] and auc.significant.all() and (auc.low > 0).all()
    assert auc.difference["good"] == pytest.approx(scores(results)["good"].mean - scores(results)["weak"].mean)
    assert auc.p_holm.min() == pytest.approx(2 * auc.p.min())
    assert "only these trained models" in notes(results)
    assert Comparison.from_json(results.comparison.to_json()) == results.comparison


@pytest.mark.parametrize(("wanted", "used"), [("b", "b"), ("c", "c (tuned: 2 candidates)"), ("absent", "a")])
def test_the_reference(tmp_path, wanted, used):
    rows = {"a": 1, "b (x=1)": 1, "b": 1, "c (tuned: 2 candidates)": 1}
    results = make_run(tmp_path, rows, benchmark={"reference": wanted})
    assert set(results.differences.reference) == {used}
    assert ("is not in this run" in notes(results)) == (wanted == "absent")


def test_an_incomplete_row_is_neither_ranked_nor_tested(tmp_path):
    results = make_run(tmp_path, {"a": 0.5, "b": 0.5, "strong": 5}, missing=[("strong", 1)])
    strong = scores(results)["strong"]
    assert strong.mean == 1 and not (strong.best or strong.like_best) and strong.low is None
    assert set(results.differences.aggregator) == {"b"}


def test_an_incomplete_reference_is_not_replaced(tmp_path):
    results = make_run(tmp_path, ROWS, missing=[("weak", 0)])
    assert results.differences.empty and "no differences are taken" in notes(results)


def test_means_over_different_folds_are_not_ranked_together(tmp_path):
    results = make_run(tmp_path / "some", {"a": 0.5, "b": 0.5, "strong": 5}, undefined=[("strong", 1)])
    assert not scores(results)["strong"].ranked and scores(results, "accuracy")["strong"].best
    assert results.differences.query("metric == 'auc'").aggregator.tolist() == ["b"]
    assert "(1 of 2)" in as_markdown(results.comparison) and "lacks trials which another row" in notes(results)

    results = make_run(tmp_path / "all", ROWS, undefined=[(label, 1) for label in ROWS])
    assert all(score.ranked and score.low for score in scores(results).values())


def test_features_and_cohorts_are_compared_apart(tmp_path):
    results = make_run(tmp_path, {"a": 0, "b": 2}, features=["x", "y"], cohorts=["far/away"])
    for column in ("auc", "far/away/auc"):
        assert [row.scores[column].best for row in results.comparison.rows] == [False, True, False, True]
        assert results.differences.query("metric == @column").features.tolist() == ["x", "y"]
    # Twice the patients in each trial, but the same ones: the folds must not count as new evidence.
    own, external = (scores(results, column)["a"] for column in ("auc", "far/away/auc"))
    assert external.high - external.low > 0.75 * (own.high - own.low) / 1.5**0.5  # less the folds' dependence


def test_folds_that_train_on_each_other_get_wider_margins_and_an_external_cohort_does_not(tmp_path, monkeypatch):
    def margins(name):
        found = make_run(tmp_path / name, {"a": 1, "b": 1}, cohorts=["far"]).differences.set_index("metric")
        return (found.high - found.low)[["auc", "far/auc"]].to_numpy()

    corrected = margins("corrected")
    monkeypatch.setattr("milbench.reporting.statistics.dependence.MISSED_SHARE", 0)
    np.testing.assert_allclose(corrected / margins("plain"), [1.5**0.5, 1], rtol=1e-5)


def test_spreads_of_folds_seeds_and_draws(tmp_path):
    results = make_run(tmp_path, {"a": 1, "b": 1}, seeds=3, draws=2, patients=24)
    values = results.scores.query("metric == 'auc' and aggregator == 'a'").value.to_numpy().reshape(2, 3, 2)
    score = scores(results)["a"]
    assert score.fold_sd == pytest.approx(values.mean((1, 2)).std(ddof=1))
    assert score.seed_sd == pytest.approx(values.mean(2).var(1, ddof=1).mean() ** 0.5)
    assert score.draw_sd == pytest.approx(values.mean(1).var(1, ddof=1).mean() ** 0.5)
    assert "includes the training noise" in notes(results) and "draws is not included" in notes(results)


def test_few_events_are_pointed_out(tmp_path):
    results = make_run(tmp_path, {"a": 1}, classes=(), patients=12)
    assert "by fold: 6, 6; events: 4, 4." in notes(results) and "Fewer than 5 events" in notes(results)


def test_one_patient_of_each_class_gives_no_interval_or_test(tmp_path):
    results = make_run(tmp_path, {"a": 9, "b": -9}, patients=4)
    assert scores(results)["a"].low is None and results.differences.empty


def test_a_trained_runs_uno_index_is_the_one_resampled(project, monkeypatch):
    monkeypatch.undo()  # with figures
    results = project.run(task="survival", data={"time": "months", "event": "event", "classes": None})
    for trial in results.blocks["features", ""]["abmil"]:
        once = np.ones((trial.record["tested"], 1))
        found = weighted_metrics(trial.predictions, once, _censoring_weights(results.manifest, trial))
        assert {name: values[0] for name, values in found.items()} == pytest.approx(trial.record["metrics"])
    assert (project.out / "figures" / "kaplan_meier.pdf").exists()
