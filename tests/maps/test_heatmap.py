import json
import shutil
import struct

import h5py
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from PIL import Image
from typer.testing import CliRunner

import milbench
from milbench import InputError
from milbench.cli.app import app
from milbench.maps import slide_image
from tests.project import ABMIL, PTCMIL, SIZE, SURVIVAL, Project

ODD = r"$\oops{$, <b>"
TILE = 256


@pytest.fixture(scope="module")
def run(tmp_path_factory, empty_store):
    project = Project(tmp_path_factory.mktemp("run") / "project", empty_store)
    brief = {"train": {"epochs": 1}}
    rows = [ABMIL, PTCMIL | brief, {"name": "panther", "prototypes": 3, "label": ODD} | brief]
    milbench.simulate(project.folder / "other", **SIZE | {"seed": 1, "patients": 8})
    labels = pd.read_csv(project.folder / "other/labels.csv")
    labels.assign(patient="x" + labels.patient).to_csv(project.folder / "other/labels.csv", index=False)
    external = {"abroad": {"features": "other/features", "labels": "other/labels.csv", "patient": "patient"}}
    project.results = project.run(aggregators=rows, external=external, train={"epochs": 10, "lr": 0.01})
    return project


def stored(folder, slide, key):
    with h5py.File(folder / "features" / f"{slide}.h5") as file:
        return file[key][:]


def panel(result, label):
    return next(axes for axes in result.figure.axes if axes.get_label() == label)


def words(result):
    return " ".join(" ".join(text.get_text() for text in result.figure.findobj(Text)).split())


def test_high_scores_are_drawn_on_the_lesion_of_a_wide_slide(run, tmp_path):
    slide = run.results.predictions.query("aggregator == 'abmil' and label == 'tumour'").nlargest(1, "p_tumour").iloc[0]
    coords, lesion = stored(run.folder, slide.id, "coords"), stored(run.folder, slide.id, "lesion")
    assert np.ptp(coords[:, 0]) > np.ptp(coords[:, 1])
    result = milbench.heatmap(run.out, "abmil", slide.id, tmp_path / "map.png")
    picture = np.asarray(Image.open(tmp_path / "map.png"))
    x, y = panel(result, "scores 0").transData.transform(coords + TILE / 2).astype(int).T
    green = picture[len(picture) - y, x, 1]  # which rises along the colour scale
    assert green[lesion].min() > green[~lesion].max() and green.max() < 255
    assert y[coords[:, 1].argmin()] > y[coords[:, 1].argmax()]
    assert f"fold {slide.fold}, seed 0; held out" in words(result)
    assert f"tumour (p = {slide.p_tumour:.2f}); labelled tumour" in words(result) and "(simulated)" in words(result)


def test_the_command_exports_raw_scores_and_qupath_tiles(run, tmp_path):
    files = ["--out", tmp_path / "m.pdf", "--csv", tmp_path / "m.csv", "--geojson", tmp_path / "m.geojson"]
    arguments = ["heatmap", run.out, "--aggregator", "abmil, ptcmil", "--slide", "sim0001_0.svs", *files]
    assert CliRunner().invoke(app, list(map(str, arguments))).exit_code == 0
    assert (tmp_path / "m.pdf").read_bytes().startswith(b"%PDF")
    table = pd.read_csv(tmp_path / "m.csv").query("aggregator == 'ptcmil'")
    [model] = milbench.load(run.out, "ptcmil", fold=table.fold.iloc[0])
    output = model(stored(run.folder, "sim0001_0", "features"))
    assert table.score.tolist() == pytest.approx(output.scores.tolist())
    assert table.cluster.tolist() == (output.assignments.argmax(1) + 1).tolist()
    tiles = json.loads((tmp_path / "m.geojson").read_text())["features"]
    for tile, (x, y), row in zip(tiles, stored(run.folder, "sim0001_0", "coords"), table.itertuples(), strict=True):
        assert tile["geometry"]["coordinates"] == [[[x, y], [x + TILE, y], [x + TILE, y + TILE], [x, y + TILE], [x, y]]]
        assert tile["properties"]["measurements"]["ptcmil score"] == pytest.approx(row.score)
        assert tile["properties"]["classification"]["name"] == f"Cluster {row.cluster:.0f}"


def test_clusters_side_by_side_with_labels_kept_as_text(run, tmp_path):
    result = milbench.heatmap(run.out, ["ptcmil", "panther"], "sim0001_0", tmp_path / "m.svg", show="clusters")
    assert ODD in words(result) and "Patch scores" not in words(result)
    clusters = result.patches[result.patches.aggregator == ODD].cluster
    bars = panel(result, "shares 1").patches
    assert [bar.get_height() for bar in bars] == pytest.approx([(clusters == number).mean() for number in (1, 2, 3)])
    drawn = np.asarray(panel(result, "clusters 1").images[0].get_array())
    for bar in bars:
        alike = (drawn == np.rint(255 * np.array(bar.get_facecolor()))).all(2)
        assert alike.sum() / np.count_nonzero(drawn[..., 3]) == pytest.approx(bar.get_height())
    with pytest.raises(InputError, match="abmil has no clusters"):
        milbench.heatmap(run.out, "abmil", "sim0001_0", show="clusters")


def test_a_model_that_met_the_slide_is_used_only_when_chosen_and_says_so(run):
    slide = run.results.splits.query("fold == 0 and part == 'train'").id.iloc[0]
    with pytest.raises(InputError, match="Choose from: 0"):
        milbench.heatmap(run.out, "abmil", slide, seed=1)
    assert set(milbench.heatmap(run.out, "abmil", slide).patches.fold) == {1}
    assert "NOT held out" in words(milbench.heatmap(run.out, "abmil", slide, fold=0))


def test_a_slide_that_every_model_met(project):
    labels = project.labels()
    (project.folder / "splits").mkdir()
    tested = labels.patient >= "sim0030"
    parts = {"train": labels.slide_id[~tested].tolist(), "test": labels.slide_id[tested].tolist()}
    pd.DataFrame({part: pd.Series(ids) for part, ids in parts.items()}).to_csv(project.folder / "splits/splits_0.csv")
    project.run(splits={"files": "splits"}, train={"epochs": 1})
    with pytest.raises(InputError, match="No model held 'sim0000_0' out.*--fold"):
        milbench.heatmap(project.out, "abmil", "sim0000_0")


def test_moved_changed_and_external_slides(run, tmp_path):
    moved = shutil.copytree(run.folder / "features", tmp_path / "features")
    original = milbench.heatmap(run.out, "abmil", "sim0002_0").patches
    assert milbench.heatmap(run.out, "abmil", "sim0002_0", data=tmp_path).patches.equals(original)
    shutil.copy(run.folder / "other/features/sim0002_0.h5", moved)
    with pytest.raises(InputError, match="not those that the run used"):
        milbench.heatmap(run.out, "abmil", "sim0002_0", features=moved)
    foreign = milbench.heatmap(run.out, "abmil", "sim0002_0", features=moved, own_ids=True)
    external = milbench.heatmap(run.out, "abmil", "sim0002_0", cohort="abroad")
    assert external.patches.equals(foreign.patches) and not external.patches.equals(original)
    assert "new to the model" in words(external) and "new to the model" in words(foreign)
    with pytest.raises(InputError, match=r"(?s)belongs to the run.*no aggregator 'abmill'.*no slide '../labels'"):
        milbench.heatmap(run.out, "abmill", "../labels", csv=run.out / "scores.csv")


def test_a_slide_is_scored_in_its_patients_bag(project):
    results = project.run(aggregators=[PTCMIL], train={"epochs": 1}, **SURVIVAL)
    patient, _, slides = next(sample for sample in results.manifest["samples"] if len(sample[2]) == 2)
    result = milbench.heatmap(project.out, "ptcmil", slides[1])
    row = results.predictions.set_index("id").loc[patient]
    [model] = milbench.load(project.out, "ptcmil", fold=row.fold)
    first, second = (stored(project.folder, slide, "features") for slide in slides)
    assert result.patches.score.tolist() == model(np.vstack([first, second])).scores[len(first) :].tolist()
    assert f"risk {row.risk:.2f}" in words(result) and "with 1 more slide" in words(result)


def write_tiled_tiff(path, colours):
    """One plain tile for each of the [rows, columns] colours."""
    rows, columns, _ = colours.shape
    size, tiles = 3 * TILE**2, rows * columns
    pixels = np.repeat(colours.reshape(-1, 1, 3), TILE**2, 1).tobytes()
    lists = struct.pack(f"<{2 * tiles}I", *range(8, 8 + len(pixels), size), *[size] * tiles)
    tags = {256: columns * TILE, 257: rows * TILE, 258: 8, 259: 1, 262: 2, 277: 3, 284: 1, 322: TILE, 323: TILE}
    entries = [(tag, 4, 1, value) for tag, value in tags.items()]
    entries += [(324, 4, tiles, 8 + len(pixels)), (325, 4, tiles, 8 + len(pixels) + 4 * tiles)]
    directory = struct.pack("<H", len(entries)) + b"".join(struct.pack("<HHII", *entry) for entry in entries) + bytes(4)
    path.write_bytes(b"II*\0" + struct.pack("<I", 8 + len(pixels) + len(lists)) + pixels + lists + directory)


def test_the_overlay_and_the_examples_come_from_the_right_places(run, tmp_path, monkeypatch):
    pytest.importorskip("openslide")
    monkeypatch.setattr(slide_image, "LARGEST_READ", 300)
    columns, rows = stored(run.folder, "sim0001_0", "coords").T // TILE
    colours = np.random.default_rng(0).integers(0, 255, (rows.max() + 1, columns.max() + 1, 3), np.uint8)
    write_tiled_tiff(image := tmp_path / "sim0001_0.tif", colours)
    result = milbench.heatmap(run.out, "ptcmil", "sim0001_0", image=image)

    def colour_at(label, x, y):
        shown = panel(result, label).images[0]
        (left, right, bottom, top), pixels = shown.get_extent(), shown.get_array()
        return pixels[
            int(len(pixels) * (y - top) / (bottom - top)), int(pixels.shape[1] * (x - left) / (right - left))
        ].tolist()

    patches = result.patches.assign(colour=colours[rows, columns].tolist())
    assert [
        colour_at("tissue 0", x, y) for x, y in patches[["x", "y"]].to_numpy() + TILE / 2
    ] == patches.colour.tolist()
    assert [colour_at("highest 0", x + 0.5, 0.5) for x in range(3)] == patches.nlargest(3, "score").colour.tolist()
    surest = patches.loc[patches.groupby("cluster").assignment.idxmax()].colour.tolist()
    assert [colour_at("examples 0", x + 0.5, 0.5) for x in range(len(surest))] == surest

    write_tiled_tiff(image, colours[:, :2])
    with pytest.raises(InputError, match="another slide"):
        milbench.heatmap(run.out, "abmil", "sim0001_0", image=image)
    with pytest.raises(InputError, match="OpenSlide cannot open"):
        milbench.heatmap(run.out, "abmil", "sim0001_0", image=run.folder / "labels.csv")
