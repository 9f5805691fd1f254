import shutil

import pandas as pd
import pytest

import milbench
from milbench import InputError
from milbench.reporting.side_by_side import SideBySide
from tests.project import ABMIL, SURVIVAL


def summary(name, aucs, unfinished=()):
    rows = [
        {"features": "f", "aggregator": method, "auc_mean": auc, "auc_sd": 0.01, "auc_trials": 5, "undertrained": False}
        | {
            "finished": 5 - (method in unfinished),
            "planned": 5,
            "run": {"auc": 5},
            "ranked": [] if method in unfinished else ["auc"],
        }
        for method, auc in aucs.items()
    ]
    return {"name": name, "task": "classification", "notes": [], "quoted": [], "rows": rows}


def test_ranks_are_among_the_methods_complete_in_every_run_and_share_ties(tmp_path):
    first = summary("one", {"a": 0.9, "b": 0.8, "c": 0.7, "only here": 0.99, "broken": 0.85})
    second = summary("two", {"a": 0.6, "b": 0.6, "c": 0.7, "broken": 0.99}, unfinished=["broken"])
    table = SideBySide([first, second], tmp_path)
    assert table.mean_ranks == {("f", "a"): 1.75, ("f", "b"): 2.25, ("f", "c"): 2}
    lines = table.files()["cohorts.md"].splitlines()
    aucs = [[cell.strip() for cell in line.split("|")[3:-1:2]] for line in lines[2:7]]
    assert aucs[2] == ["0.700 ± 0.010", "**0.700 ± 0.010**", "2.00"]
    assert aucs[3] == ["**0.990 ± 0.010**", "not run", "not ranked"]
    assert aucs[4][1:] == ["0.990 ± 0.010 (incomplete: 4 of 5 trials)", "not ranked"]


def test_undefined_scores_and_a_wholly_failed_run_stay_visible(tmp_path):
    thin, failed = summary("thin", {"a": 0.9}), summary("failed", {"a": 0.9})
    thin["rows"][0]["auc_trials"] = 3
    failed["rows"] = [{"features": "f", "aggregator": "a", "finished": 0, "planned": 5, "run": {}, "ranked": []}]
    text = SideBySide([thin, failed], tmp_path).files()["cohorts.md"]
    assert "0.900 ± 0.010 (3 of 5)" in text
    assert "missing (incomplete: 0 of 5 trials)" in text


def test_folders_and_the_store_alone_give_the_same_table(project):
    shutil.copy(project.database, project.folder / "team.db")
    options = {"tracking_uri": (uri := f"sqlite:///{project.folder / 'team.db'}")}
    (project.folder / "paper.csv").write_text(
        "features,aggregator,metric,mean,sd,source\nfeatures,abmil,auc,0.5,0.25,Table 9\nUNI,mean,auc,0.123,,Table 8\n"
    )
    methods = [ABMIL, "mean"]
    first = project.run("a", options, name="subtype", aggregators=methods, quoted="paper.csv")
    second = project.run("b", options, name="time_to_death", aggregators=methods, **SURVIVAL)
    joint = milbench.report(first.out, second.out, out=project.folder / "joint")
    assert joint.table["subtype/auc_mean"].tolist() == first.table.auc_mean.tolist()
    assert joint.table["time_to_death/c_index_mean"].tolist() == second.table.c_index_mean.tolist()
    assert joint.table.mean_rank.sum() == 3
    text = (joint.out / "cohorts.md").read_text()
    assert all(part in text for part in ("(quoted: 0.500 ± 0.250)", "Table 9", "simulated"))
    assert "0.123" not in text

    for results in (first, second):
        shutil.rmtree(results.out)
    pd.testing.assert_frame_equal(milbench.report(tracking_uri=uri, out=joint.out).table, joint.table)
    assert (joint.out / "cohorts.md").read_text() == text
    assert "subtype/auc_mean" not in milbench.report("time_to_death", tracking_uri=uri, out=joint.out).table
    with pytest.raises(InputError, match="Did you mean 'subtype'"):
        milbench.report("subtyp", tracking_uri=uri)
