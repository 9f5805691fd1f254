"""Runs that released formats have stored. They are never regenerated: each later release must open them whole."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import milbench
from milbench.experiment.records import FORMAT

HERE = Path(__file__).parent


def test_the_current_format_has_a_stored_run():
    assert (HERE / f"format{FORMAT}").is_dir()


@pytest.mark.parametrize("run", sorted(HERE.glob("format*/*/run.json")), ids=lambda path: path.parent.name)
def test_a_stored_run_gives_its_tables_and_its_predictions(run, tmp_path, empty_store):
    folder = shutil.copytree(run.parent.parent, tmp_path / "stored")
    out = folder / run.parent.name
    shutil.copy(empty_store, out / "mlflow.db")
    results = milbench.report(out)
    assert results.complete
    for name in ("scores.csv", "predictions.csv", "splits.csv"):
        stored = pd.read_csv(run.with_name(name))
        pd.testing.assert_frame_equal(pd.read_csv(out / name)[list(stored)], stored)

    for aggregator, stored in results.predictions.query("fold == 0").groupby("aggregator"):
        again = milbench.predict(out, aggregator=aggregator, features=folder / "features", fold=0).set_index("id")
        column = stored.columns[-1]
        assert again.loc[stored.id, column].tolist() == pytest.approx(stored[column].tolist(), abs=1e-4)
