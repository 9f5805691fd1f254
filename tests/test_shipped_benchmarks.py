"""The benchmark files, alone and on the real tables where those are present."""

import hashlib
import re
from pathlib import Path

import numpy as np
import pytest

import milbench
from milbench.api.shipped_files import shipped_names
from milbench.data.cohort import load_cohort
from milbench.data.feature_readers import read_slide
from milbench.data.sources import read_source
from milbench.data.spec import DataSpec, SplitSpec
from milbench.data.splits import make_splits
from milbench.data.tables import read_table
from milbench.errors import InputError, Problems
from milbench.experiment import notes
from milbench.experiment.benchmark_file import load_benchmark
from tests.project import REAL_DATA, needs_real_data

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
COHORTS = ["camelyon16", "nsclc", "panda", "luad", "blca", "brca", "crc"]
METHODS = {"mean", "abmil", "dsmil", "dtfd", "transmil", "ilra", "panther", "mambamil", "dgrmil", "ptcmil"}
PARTS = {"ablation", "capped/cap", "published/recipe", "published/survival"}


@pytest.mark.parametrize("file", sorted(BENCHMARKS.rglob("*.yaml")), ids=lambda file: str(file.relative_to(BENCHMARKS)))
def test_every_file_parses_and_is_offered_unless_it_is_a_part(file):
    name = str(file.relative_to(BENCHMARKS).with_suffix(""))
    assert (name in shipped_names()) == (name not in PARTS)
    assert name in PARTS or load_benchmark(file).aggregators


@pytest.mark.parametrize("folder", [".", "published"])
@pytest.mark.parametrize("name", COHORTS)
def test_each_cohort_has_the_papers_methods_and_says_how_to_get_its_data(tmp_path, folder, name):
    file = BENCHMARKS / folder / f"{name}.yaml"
    benchmark = load_benchmark(file)
    clam = "clam_mb" if benchmark.task == "survival" else "clam_sb"
    assert {entry.name for entry in benchmark.aggregators} == METHODS | {clam}
    assert any("AS PUBLISHED" in note for note in benchmark.notes) == (folder == "published")
    with pytest.raises(InputError, match="--download.*--data DIR") as caught:
        milbench.check(file, data=tmp_path)
    assert len(caught.value.problems) == 1


@needs_real_data
@pytest.mark.parametrize("name", COHORTS)
def test_the_sources_checksums_are_those_of_the_real_files(name):
    source = read_source(load_benchmark(BENCHMARKS / f"{name}.yaml").data.source)
    for path, table in source.tables.items():
        assert hashlib.sha256((REAL_DATA / path).read_bytes()).hexdigest() == table.sha256
    if source.features and (folder := REAL_DATA / source.features.folder).is_dir():
        files = sorted(folder.glob("*.pt"), key=lambda path: path.stem)
        joined = "".join(hashlib.sha256(path.read_bytes()).hexdigest() for path in files)
        assert (len(files), hashlib.sha256(joined.encode()).hexdigest()) == (
            source.features.files,
            source.features.sha256,
        )


@needs_real_data
@pytest.mark.parametrize(
    ("name", "summary"),
    [
        ("nsclc", "1,007 slides of 910 patients (LUAD: 515, LUSC: 492)"),
        ("luad", "461 slides of 410 patients (100 events, 310 censored)"),
        ("blca", "434 slides of 371 patients (169 events, 202 censored)"),
    ],
)
def test_the_cohorts_with_public_features(name, summary):
    for file in (f"{name}.yaml", f"published/{name}.yaml"):
        assert summary in notes.summary(milbench.check(BENCHMARKS / file, data=REAL_DATA))[0]


@needs_real_data
def test_the_papers_lung_splits_and_patient_column_are_refused():
    with pytest.raises(InputError, match="The splits leak") as caught:
        overrides = {"splits.files": "tcga_nsclc/splits", "data.patient": "case_id"}
        milbench.check(BENCHMARKS / "nsclc.yaml", data=REAL_DATA, overrides=overrides)
    column, leak = caught.value.problems
    assert "contradicts the TCGA barcodes" in column
    exposed = re.findall(r"(\d+) of the \d+ test slides have their patient in the training part", leak)
    assert len(exposed) == 5 and all(24 <= int(number) <= 28 for number in exposed)


@needs_real_data
@pytest.mark.parametrize(
    ("name", "folds", "unassigned"), [("camelyon16", 5, 0), ("panda", 1, 878), ("brca", 5, 0), ("crc", 5, 0)]
)
def test_the_other_cohorts_with_simulated_features(tmp_path, name, folds, unassigned):
    file = BENCHMARKS / "published" / f"{name}.yaml"
    table = read_table(load_benchmark(file, REAL_DATA).data.path(load_benchmark(file).data.labels[0]))
    for number, cell in enumerate(table.column("slide_id")):
        np.save(tmp_path / f"{cell.text}.npy", np.full((2, 8), number, np.float32))
    study = milbench.check(file, data=REAL_DATA, overrides={"data.features": str(tmp_path)})
    assert (len(study.splits.folds), study.splits.unassigned, len(study.methods)) == (folds, unassigned, 11)


@needs_real_data
def test_the_loader_gives_hipts_published_kidney_figure():
    from sklearn.metrics import roc_auc_score
    from sklearn.neighbors import KNeighborsClassifier

    data, problems = DataSpec(root=REAL_DATA / "tcga_rcc", features="features/hipt", labels="labels.csv"), Problems()
    cohort = load_cohort(data, "classification", problems)
    folds = make_splits(cohort, data, SplitSpec(files="splits", leaks="keep"), True, problems).folds
    means = np.array([read_slide(cohort.encoders["hipt"][s.id].files).features.mean(0, "f4") for s in cohort.samples])
    labels = np.array([sample.outcome.label for sample in cohort.samples])
    scores = []
    for fold in folds:
        model = KNeighborsClassifier().fit(means[fold.train], labels[fold.train])
        scores.append(roc_auc_score(labels[fold.test], model.predict_proba(means[fold.test]), multi_class="ovr"))
    assert not problems.found
    assert (np.mean(scores), np.std(scores)) == pytest.approx((0.974, 0.016), abs=0.001)
