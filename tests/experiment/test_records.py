import json
import random
import shutil
import time

import h5py
import pandas as pd
import pytest

import milbench
from milbench import InputError
from milbench.registry import Registry
from milbench.registry.fingerprint import own_code
from tests.project import ABMIL, MY_POOL


def hashes(project, overrides=(), **keys):
    results = milbench.run(project.write(**keys), out=project.out, overrides=overrides, dry_run=True)
    return {(trial["aggregator"], trial["fold"], trial["seed"]): trial["hash"] for trial in results.manifest["trials"]}


def test_a_second_run_trains_only_what_is_missing(project, capsys):
    project.run()
    before = project.records()
    capsys.readouterr()
    project.run(aggregators=[ABMIL, "mean"])
    assert "4 trials: 2 already done, 2 to train" in capsys.readouterr().err
    assert before.items() < project.records().items()


def test_moving_the_folders_retrains_nothing(project, tmp_path):
    keys = {"aggregators": [ABMIL, "my_pool"], "plugins": project.plugin()}
    project.run(**keys)
    before, old = project.records(), project.folder
    project.folder = project.folder.rename(tmp_path / "what 100%? #1")
    project.run(**keys)
    assert project.records() == before
    assert not old.exists()
    assert str(tmp_path) not in json.dumps(before)


def test_the_resolved_file_repeats_the_run(project):
    first = project.run(
        aggregators=[ABMIL, "mean", "my_pool"], plugins=project.plugin(), options={"only": "abmil,my_pool"}
    )
    again = milbench.run(project.out / "resolved.yaml", out=project.out, dry_run=True)
    assert again.manifest["trials"] == first.manifest["trials"]


def change_features(project):
    with h5py.File(project.folder / "features/sim0000_0.h5", "r+") as file:
        file["features"][2, 3] += 1e-3


def swap_classes(project):
    project.save_labels(project.labels().replace({"normal": "tumour", "tumour": "normal"}))


@pytest.mark.parametrize(
    ("change", "keys", "reason"),
    [
        (change_features, {}, "the features changed"),
        (swap_classes, {}, "the labels changed"),
        (None, {"splits": {"folds": 2, "seed": 1}}, "the split"),
        (None, {"train": {"epochs": 1, "lr": 0.01}}, "train.epochs (2 to 1) changed"),
    ],
)
def test_a_change_retrains_says_why_and_leaves_no_stale_trial_in_the_table(project, capsys, change, keys, reason):
    stale = {planned["hash"] for planned, _ in project.run().finished}
    if change:
        change(project)
    assert not stale & {planned["hash"] for planned, _ in project.run(**keys).finished}
    assert f"Retraining 2 trials of abmil: {reason}" in capsys.readouterr().err
    assert len(milbench.report(project.out).scores.query("metric == 'auc'")) == 2


DECISIVE = {
    "aggregators.abmil.dropout": [0.25, 0.1],
    "train.lr": [0.01, 0.02],
    "train.precision": ["float32", "bfloat16"],
    "train.patience": [20, None],
    "data.standardize": [False, True],
    "data.classes": [["normal", "tumour"], ["tumour", "normal"]],
    "data.unit": ["slide", "patient"],
    "splits.seed": [0, 1],
    "selection": ["validation_loss", "best_test_score"],
}
INCIDENTAL = {
    "name": ["a", "b"],
    "notes": [[], ["a note"]],
    "data.allow_missing": [0, 5],
    "seeds": [[0], [3, 0]],
    "compute.checkpoint_seconds": [1, 60],
    "data.features": ["features", {"renamed": "./features"}],
    "aggregators.abmil.attention_dim": [8, "8"],
}


def test_the_hash_follows_what_decides_a_result_and_nothing_else(project):
    rng, seen = random.Random(0), {}
    for _ in range(12):
        decisive = {key: rng.choice(values) for key, values in DECISIVE.items()}
        flipped = rng.choice(list(DECISIVE))
        neighbour = decisive | {flipped: next(value for value in DECISIVE[flipped] if value != decisive[flipped])}
        for settings in (decisive, decisive, neighbour):
            project.save_labels(project.labels().sample(frac=1, random_state=rng.randrange(99)))
            incidental = {key: rng.choice(values) for key, values in INCIDENTAL.items()}
            name = hashes(project, settings | incidental)["abmil", 0, 0]
            assert seen.setdefault(repr(settings), name) == name
    assert len(set(seen.values())) == len(seen)


def test_editing_a_plugin_invalidates_its_trials_and_no_others(project):
    second = MY_POOL.replace("my_pool", "second").replace("MyPool", "Second")
    source = MY_POOL + second.replace("return Output", "from pool_helpers import helper\n        return Output")
    project.plugin("helper = 4\n", "pool_helpers.py")

    def changed(edited):
        keys = {"aggregators": [ABMIL, "my_pool", "second"]}
        before = hashes(project, plugins=project.plugin(source), **keys)
        after = hashes(project, plugins=project.plugin(edited()), **keys)
        return {key[0] for key in before if before[key] != after[key]}

    assert changed(lambda: source.replace("relu", "tanh", 1)) == {"my_pool"}
    assert not changed(lambda: source.replace("-> Output:", '-> Output:  # a comment\n        """And a docstring."""'))
    assert changed(lambda: project.plugin("helper = 5\n", "pool_helpers.py") and source + "\n") == {"second"}


@pytest.mark.parametrize("file", ["record.json", "predictions.json", "weights.safetensors"])
@pytest.mark.parametrize("damage", ["truncated", "altered", "deleted"])
def test_a_damaged_record_is_rebuilt(project, capsys, file, damage):
    expected = project.run().predictions
    path = next(project.out.glob(f"trials/*/{file}"))
    content = path.read_bytes()
    digit = content.rindex(b"1", 0, content.find(b"checksums"))
    path.write_bytes(content[:-20] if damage == "truncated" else content[:digit] + b"2" + content[digit + 1 :])
    if damage == "deleted":
        path.unlink()
    pd.testing.assert_frame_equal(project.run().predictions, expected)
    assert "Retraining 1 trial of abmil: the record is damaged" in capsys.readouterr().err


def test_report_rebuilds_every_file_from_the_records_alone(project):
    project.run()
    files = {path: path.read_bytes() for pattern in ("*.csv", "table.*") for path in project.out.glob(pattern)}
    shutil.rmtree(project.folder / "features")
    for path in files:
        path.unlink()
    milbench.report(project.out)
    assert {path: path.read_bytes() for path in files} == files


def test_a_lost_record_makes_its_row_incomplete_and_unranked(project):
    results = project.run(aggregators=[ABMIL, "mean"])
    shutil.rmtree(project.out / "trials" / results.cells[0].planned["hash"])
    assert not milbench.report(project.out).complete
    row = next(line for line in (project.out / "table.md").read_text().splitlines() if "| abmil" in line)
    assert "incomplete: 1 of 2" in row
    assert "**" not in row


@pytest.mark.parametrize("pattern", ["run.json", "trials/*/record.json"])
def test_a_newer_format_is_refused_and_left_alone(project, pattern):
    project.run()
    path = next(project.out.glob(pattern))
    path.write_text(newer := json.dumps(json.loads(path.read_text()) | {"format": 99}))
    for command in (lambda: milbench.report(project.out), project.run):
        with pytest.raises(InputError, match="has format 99"):
            command()
    assert path.read_text() == newer


def test_a_folder_with_someone_elses_files_is_not_overwritten(project):
    (project.folder / "splits.csv").write_text("mine")
    with pytest.raises(InputError, match="holds splits.csv"):
        milbench.run(project.write(), out=project.folder)
    assert (project.folder / "splits.csv").read_text() == "mine"


def test_a_rerun_rewrites_nothing_unless_a_result_is_missing_or_altered(project):
    expected = project.run().table
    written = (table := project.out / "table.md").stat().st_ino, table.read_text()
    assert project.run().table.equals(expected)
    assert table.stat().st_ino == written[0]
    for spoil in (table.unlink, lambda: table.write_text("edited")):
        spoil()
        project.run()
        assert table.read_text() == written[1]
    project.run(notes="Mind this.")
    assert "Mind this." in table.read_text()


def test_no_trial_is_named_after_code_that_is_not_running(project, monkeypatch):
    keys = {"aggregators": ["my_pool"], "plugins": project.plugin("import eager_helper\n" + MY_POOL)}
    project.plugin("size = 4\n", "eager_helper.py")
    before, source = hashes(project, **keys), (project.folder / "my_pool.py").read_text()
    with monkeypatch.context() as patch:  # an edit between the plugin's import and the plan
        patch.setattr("milbench.experiment.notes.caveats", lambda _: [] * len(project.plugin(source + "x = 1")))
        assert hashes(project, **keys) == before
    time.sleep(0.02)  # file times are coarse
    project.plugin("size = 5\n", "eager_helper.py")
    with pytest.raises(InputError, match="eager_helper.py was edited after this Python process loaded it"):
        hashes(project, **keys)


def test_the_hash_covers_a_wrapped_aggregator_and_a_file_that_a_setting_names(project):
    wrapping = "import milbench\n" + MY_POOL.replace("width: int", 'start: str = "", width: int').replace(
        "self.embed =", 'self.inner = milbench.create("mean", in_dim=in_dim, task=task)\n        self.embed ='
    )
    (start := project.folder / "start.bin").write_text("first")
    keys = {"aggregators": [{"name": "my_pool", "start": str(start)}], "plugins": project.plugin(wrapping)}
    record = project.run(**keys).finished[0][1]
    assert own_code(Registry().get("mean")) in record["identity"]["inputs"]
    start.write_text("other")
    assert record["hash"] not in hashes(project, **keys).values()


def test_settings_that_are_not_json_values_are_restored(project):
    odd = 'import enum, math\nKind = enum.Enum("Kind", {"A": "a", "B": "b"})\n' + MY_POOL.replace(
        "width: int", "cap: float = math.inf, kind: Kind = Kind.A, squash=lambda x: x, width: int"
    ).replace("self.embed =", "self.given = cap, kind.name\n        self.embed =")
    project.run(aggregators=[{"name": "my_pool", "kind": "b"}], plugins=project.plugin(odd))
    assert milbench.load(project.out, "my_pool")[0].module.given == (float("inf"), "B")
    assert "0x" not in json.dumps([record["identity"]["settings"] for record in project.records().values()])
