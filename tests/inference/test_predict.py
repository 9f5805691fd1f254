import shutil
import weakref

import h5py
import numpy as np
import pandas as pd
import pytest
import torch
from typer.testing import CliRunner

import milbench
from milbench import InputError
from milbench.cli.app import app
from milbench.inference import scoring
from tests.project import ABMIL, MY_POOL, PTCMIL, SIZE, SURVIVAL, Project

PROBABILITIES = ["p_normal", "p_tumour"]
PANTHER = {"name": "panther", "prototypes": 2}


def finished(factory, store, **keys):
    project = Project(factory.mktemp("run") / "project", store)
    project.results, project.features = (
        project.run(**{"train": {"epochs": 1, "lr": 0.01}} | keys),
        project.folder / "features",
    )
    return project


@pytest.fixture(scope="module")
def run(tmp_path_factory, empty_store):
    rows = [
        ABMIL | {"label": "wide", "train": {"precision": "bfloat16"}},
        ABMIL | {"label": "tuned", "train": {"lr": {"tune": [1e-6, 0.01]}}},
        PTCMIL | {"label": "ours"},
        PANTHER,
    ]
    return finished(tmp_path_factory, empty_store, aggregators=rows, data={"standardize": True})


@pytest.fixture(scope="module")
def survival(tmp_path_factory, empty_store):
    return finished(tmp_path_factory, empty_store, aggregators=[PTCMIL], seeds=[0, 1], **SURVIVAL)


def copied(project, folder, names):
    folder.mkdir(exist_ok=True)
    for old, new in names.items():
        shutil.copy(project.features / f"{old}.h5", folder / f"{new}.h5")
    return folder


def two_slides(project):
    return next(slides for _, _, slides in project.results.manifest["samples"] if len(slides) == 2)


@pytest.mark.parametrize("row", ["wide", "tuned", "ours", "panther"])
def test_a_folds_model_reproduces_its_test_predictions_exactly(run, row):
    stored = run.results.predictions
    stored = stored[stored.aggregator.str.startswith(row) & (stored.fold == 1)].drop(columns="label")
    scored = milbench.predict(run.out, row, run.features, fold=1).set_index("id")
    again = scored.loc[stored.id].reset_index()
    assert again[list(stored)].to_dict("list") == stored.to_dict("list")
    assert set(again.seen) == {"no"} and set(scored.drop(stored.id).seen) == {"features"}
    assert scored.sd_tumour.isna().all()


def test_the_command_writes_the_mean_and_spread_and_each_models_embeddings(run, tmp_path):
    files = ["--out", tmp_path / "new/p.csv", "--embeddings", tmp_path / "e.h5"]
    arguments = ["predict", run.out, "--aggregator", "ptcmil", "--features", run.features, *files]
    assert CliRunner().invoke(app, list(map(str, arguments))).exit_code == 0
    table, models = pd.read_csv(tmp_path / "new/p.csv"), milbench.load(run.out, "ours")
    with h5py.File(tmp_path / "e.h5") as file:
        assert file["id"].asstr()[:].tolist() == table.id.tolist()
        each = [model.module.classifier(torch.tensor(file[model.name][:])).softmax(1).detach() for model in models]
    np.testing.assert_allclose(table[PROBABILITIES], np.mean(each, 0), atol=1e-6)
    np.testing.assert_allclose(table[["sd_normal", "sd_tumour"]], np.std(each, 0, ddof=1), atol=1e-6)
    assert table.predicted.tolist() == ["tumour" if p > 0.5 else "normal" for p in table.p_tumour]
    assert set(table.models) == {2} and set(table.seen_by) == {1}
    with h5py.File(run.features / f"{table.id[3]}.h5") as file:
        assert models.predict(file["features"][:]).tolist() == pytest.approx(table[PROBABILITIES].loc[3].tolist())
    assert models.classes == ("normal", "tumour")
    with pytest.raises(InputError, match=r"reads \[patches, 8\], not \[4, 3\]"):
        models.predict(np.ones((4, 3)))


def test_training_slides_are_flagged_by_content_and_by_patient(run, tmp_path):
    slide, patient = run.results.splits.query("fold == 0 and part == 'train'")[["id", "patient"]].iloc[0]
    folder = copied(run, tmp_path / "new", {slide: "=renamed"})
    for name in ("second_block", "stranger"):
        np.save(folder / f"{name}.npy", np.ones((5, 8), np.float32))
    (tmp_path / "who.csv").write_text(f"slide_id,patient\nsecond_block.svs,{patient.upper()}\nstranger,x\n")
    options = {"fold": 0, "patients": tmp_path / "who.csv"}
    scored = milbench.predict(run.out, "panther", folder, tmp_path / "p.csv", **options)
    assert scored.seen.tolist() == ["features", "patient", "no"]
    assert pd.read_csv(tmp_path / "p.csv").id[0] == "'=renamed"
    assert milbench.predict(run.out, "panther", folder, own_ids=True, **options).seen.tolist() == [
        "features",
        "no",
        "no",
    ]


def test_survival_scores_each_patients_slides_as_the_run_did(survival):
    stored = survival.results.predictions.query("fold == 0 and seed == 1")
    scored = milbench.predict(survival.out, "ptcmil", survival.features, fold=0, seed=1).set_index("id").loc[stored.id]
    assert scored.slides.max() > 1
    # A vectorised sigmoid and a scalar one may differ in the last bit.
    np.testing.assert_allclose(scored.risk, stored.risk, rtol=0, atol=1e-15)
    models = milbench.load(survival.out, "ptcmil")
    assert len(models) == 4 and len(models[0].task.edges) == 3


def test_new_slides_are_never_silently_scored_apart_from_their_patient(survival, tmp_path, capsys):
    first, second = two_slides(survival)

    def risks(folder, **options):
        return milbench.predict(survival.out, "ptcmil", folder, **options).risk.tolist()

    known = copied(survival, tmp_path / "known", {first: first, second: second})
    together = risks(known)
    barcodes = {first: "TCGA-AA-0001-01Z-DX1", second: "TCGA-AA-0001-01Z-DX2"}
    assert risks(copied(survival, tmp_path / "tcga", barcodes)) == together
    anonymous = copied(survival, tmp_path / "anonymous", {first: "a", second: "b"})
    with pytest.raises(InputError, match="nothing names the patient of a, b"):
        risks(anonymous)
    (tmp_path / "who.csv").write_text("slide_id,patient\nb,P\na,P\n")
    assert risks(anonymous, patients=tmp_path / "who.csv") == together
    assert len(risks(anonymous, patients="none")) == 2
    for folder in (known, tmp_path / "tcga"):
        with pytest.raises(InputError, match="keeps apart"):
            risks(folder, patients="none")
    assert "lacks" not in capsys.readouterr().err
    risks(copied(survival, tmp_path / "half", {first: first}))
    assert f"without 1 slide that the folder lacks: {second}" in capsys.readouterr().err
    (known / f"{second}.h5").write_text("cut short")
    with pytest.raises(InputError, match="unreadable"):
        risks(known, skip_bad=True)


def test_bad_files_are_all_named_and_nothing_is_written(run, tmp_path):
    folder = copied(run, tmp_path / "new", {"sim0000_0": "a_good", "sim0001_0": "z_good"})
    (folder / "cut.h5").write_text("cut short")
    np.save(folder / "nan.npy", np.full((3, 8), np.nan))
    np.save(folder / "wide.npy", np.ones((3, 9)))
    files = {"out": tmp_path / "p.csv", "embeddings": tmp_path / "e.h5"}
    with pytest.raises(InputError, match=r"(?s)3 problems.*cut.h5.*nan.npy.*wide.npy has width 9.*width 8"):
        milbench.predict(run.out, "ours", folder, **files)
    assert list(tmp_path.iterdir()) == [folder]
    assert milbench.predict(run.out, "ours", folder, skip_bad=True, **files).id.tolist() == ["a_good", "z_good"]
    with h5py.File(files["embeddings"]) as file:
        assert file["fold1_seed0"].shape == (2, 20)


def test_mistaken_options_come_together(run, tmp_path):
    with pytest.raises(InputError, match=r"(?s)ends in .csv.*holds no .h5.*'abmil' could mean.*'wide', 'tuned"):
        milbench.predict(run.out, "abmil", tmp_path, tmp_path / "p.txt")
    for options, message in [({"fold": 2}, "no fold 2. Choose from: 0, 1"), ({"encoder": "uni"}, "no encoder 'uni'")]:
        with pytest.raises(InputError, match=message):
            milbench.load(run.out, "ours", **options)


@pytest.mark.parametrize(
    ("option", "path"),
    [
        ("out", "labels.csv"),
        ("out", "out/predictions.csv"),
        ("out", "out/trials/p.csv"),
        ("embeddings", "features/e.h5"),
    ],
)
def test_no_output_replaces_an_input_or_a_runs_file(run, option, path):
    with pytest.raises(InputError, match="is an input|belongs to the run|lies in the feature folder"):
        milbench.predict(run.out, "ours", run.features, **{option: run.folder / path})


def test_an_incomplete_ensemble_is_refused(run, tmp_path):
    out = shutil.copytree(run.out, tmp_path / "out")
    chosen = {planned["hash"] for planned, _ in run.results.finished}
    rejected = next(t for t in run.results.manifest["trials"] if t["fold"] == 1 and t["hash"] not in chosen)
    shutil.rmtree(out / "trials" / rejected["hash"])
    with pytest.raises(InputError, match="lacks 1 of 2 models: fold 1 seed 0"):
        milbench.load(out, "tuned")
    [model] = milbench.load(out, "tuned", fold=0)
    (out / "trials" / model.record["hash"] / "weights.safetensors").write_bytes(b"")
    with pytest.raises(InputError, match="damaged"):
        milbench.load(out, "tuned", fold=0)


def test_each_slide_is_read_once_and_let_go(run, monkeypatch):
    read, arrays, held = scoring.read_slide, [], []

    def watched(files):
        held.append(sum(array() is not None for array in arrays))
        arrays.append(weakref.ref((slide := read(files)).features))
        return slide

    monkeypatch.setattr(scoring, "read_slide", watched)
    assert len(milbench.predict(run.out, "panther", run.features)) == len(arrays)
    assert max(held) <= 2


def test_a_moved_or_edited_plugin_and_a_choice_of_encoder(project, capsys):
    data = {"features": {"one": "features", "two": "features"}}
    project.run(aggregators=["my_pool"], plugins=project.plugin(), data=data, train={"epochs": 1})
    with pytest.raises(InputError, match="--encoder: one, two"):
        milbench.load(project.out, "my_pool")
    assert len(milbench.load(project.out, "my_pool", encoder="two")) == 2
    assert "has changed" not in capsys.readouterr().err
    (project.folder / "my_pool.py").unlink()
    with pytest.raises(InputError, match="--plugin"):
        milbench.load(project.out, "my_pool", encoder="two")
    project.plugin(MY_POOL.replace("relu", "tanh"), "moved.py")
    options = {"encoder": "two", "plugins": [project.folder / "moved.py"]}
    milbench.load(project.out, "my_pool", **options)
    assert "The code of my_pool has changed" in capsys.readouterr().err
    with pytest.raises(InputError, match="my_pool has nothing to draw"):
        milbench.heatmap(project.out, "my_pool", "sim0000_0", **options)


def test_a_few_shot_run_gives_its_adapted_models_and_the_targets_slides(project):
    other = milbench.simulate(project.folder / "other", **SIZE | {"seed": 1})
    target = {"features": "other/features", "labels": "other/labels.csv", "classes": ["tumour", "normal"]}
    project.write("target.yaml", data=target)
    fewshot = {"target": "target.yaml", "shots": 4, "draws": 2, "own_ids": True, "train": {"epochs": 1}}
    stored = project.run(fewshot=fewshot, train={"epochs": 1}).predictions.query("fold == 1 and draw == 1")
    assert len(milbench.load(project.out, "abmil")) == 4
    scored = milbench.predict(project.out, "abmil", other / "features", fold=1, draw=1).set_index("id").loc[stored.id]
    assert scored[PROBABILITIES].to_dict("list") == stored[PROBABILITIES].to_dict("list")
    assert set(scored.seen) == {"no"}
    drawn = milbench.heatmap(project.out, "abmil", stored.id.iloc[0]).patches
    with h5py.File(other / "features" / f"{stored.id.iloc[0]}.h5") as file:
        assert drawn[["x", "y"]].to_numpy().tolist() == file["coords"][:].tolist()
    assert set(drawn.fold) == {1}


def test_a_slide_that_the_run_left_out_still_has_its_patient(project):
    table = project.labels()
    extra = table[table.slide_id.str.endswith("_1")].iloc[0]
    project.save_labels(table.assign(label=table.label.mask(table.slide_id == extra.slide_id)))
    project.run(data={"allow_missing": 1})
    np.save(project.folder / "features/stranger.npy", np.ones((5, 8), np.float32))
    scored = milbench.predict(project.out, "abmil", project.folder / "features").set_index("id")
    assert scored.loc[extra.slide_id, ["patient", "seen"]].tolist() == [extra.patient, "patient"]
    assert scored.seen["stranger"] == "unknown"


def test_a_slide_of_an_unknown_patient_is_not_said_to_be_met(project, tmp_path, capsys):
    project.run()
    (tmp_path / "new").mkdir()
    np.save(tmp_path / "new/stranger.npy", np.ones((5, 8), np.float32))
    assert milbench.predict(project.out, "abmil", tmp_path / "new").seen.tolist() == ["unknown"]
    assert "Training met" not in capsys.readouterr().err


def test_slides_that_chose_the_epoch_count_as_seen(project):
    project.run(selection="best_test_score")
    assert set(milbench.predict(project.out, "abmil", project.folder / "features", fold=0).seen) == {"features"}


def test_every_file_is_scored_where_ids_name_subfolders(project):
    table = project.labels()
    names = [f"{'AB'[n % 2]}/{n // 2}" for n in range(len(table))]
    for old, new in zip(table.slide_id, names, strict=True):
        (project.folder / "features" / new).parent.mkdir(exist_ok=True)
        (project.folder / f"features/{old}.h5").rename(project.folder / f"features/{new}.h5")
    project.save_labels(table.assign(slide_id=names))
    project.run()
    (project.folder / "features/C").mkdir()
    np.save(project.folder / "features/C/0.npy", np.ones((5, 8), np.float32))
    assert len(milbench.predict(project.out, "abmil", project.folder / "features")) == len(table) + 1
