"""Each mistake gives one message, and all of them come at once."""

import os
import shutil

import numpy as np
import pytest

from milbench.data.cohort import load_cohort
from milbench.data.spec import DataSpec
from milbench.errors import Problems
from milbench.experiment import notes
from tests.data.project import SURVIVAL, bag, slides, write_h5, write_lists

BARCODES = [f"TCGA-0{n % 2}-{n // 4:03d}{n % 2}-01Z-00-DX{n}.AB-{n}" for n in range(24)]


@pytest.mark.parametrize(
    ("change", "overrides", "message"),
    [
        ({"label": "B"}, {}, "differ only in case: 'b' (labels.csv line 3), 'B' (labels.csv line 7)"),
        ({"label": "bb"}, {}, "look stray: 'bb' for 's5' (labels.csv line 7)"),
        ({"label": "bb"}, {"data.classes": ["a", "b"]}, "outside data.classes (a, b): 'bb' (labels.csv line 7)"),
        ({"label": "NA"}, {}, "1 row without a label: 's5'"),
        ({"slide_id": "gone"}, {}, "1 row without a file in f: 'gone'"),
        ({"slide_id": ""}, {}, "'slide_id' is blank in labels.csv line 7"),
        ({"slide_id": "s3.svs", "case": "p3"}, {}, "Duplicate rows for one slide: 's3'"),
        ({"slide_id": "s2", "case": "p2"}, {}, "Contradictory rows for one slide: 's2'"),
        ({"case": ""}, {}, "'case' is blank in labels.csv line 7"),
        ({"case": "p3"}, SURVIVAL, "differs for 'p3' (labels.csv line 5, labels.csv line 7)"),
        ({"months": -1}, SURVIVAL, "negative times: '-1' (labels.csv line 7)"),
        ({"months": "soon"}, SURVIVAL, "plain numbers, but has 'soon'"),
        ({"dead": 2}, SURVIVAL, "0 or 1, but has '2' (labels.csv line 7)"),
        ({}, SURVIVAL | {"data.event": None}, "exactly one of data.event"),
        ({}, {"data.patient": None}, "data.patient is required"),
        ({}, {"data.slide": "case"}, "Is data.slide the right column?"),
        ({}, {"data.classes": ["a", "b", "c"]}, "training part of fold 0, 1, 2 has no 'c'"),
        ({}, {"splits.folds": 25}, "Too few patients"),
        ({}, {"splits.by": "site"}, "the sites are unknown"),
        ({}, {"task": "grading"}, "Grading needs the order of a, b"),
    ],
)
def test_a_mistake_in_the_table(project, change, overrides, message):
    project.rows[5] |= change
    assert message in project.problem(overrides)


@pytest.mark.parametrize(
    ("name", "array", "message"),
    [
        ("s5", bag(99) * np.nan, "s5.npy has non-finite"),
        ("s5", bag(patches=0), "s5.npy is empty"),
        ("s5", bag(width=5), "width 4, but not those of s5.npy (5)"),
        ("old/s5", bag(99), "old/s5.npy"),
    ],
)
def test_a_mistake_in_a_feature_file(project, name, array, message):
    (project.features / "old").mkdir()
    np.save(project.features / f"{name}.npy", array)
    assert message in project.problem()


def test_a_cause_that_every_file_shares_is_told_once(project):
    shutil.copytree(project.features, project.root / "two/uni")
    shutil.copytree(project.features, project.root / "two/conch")
    assert "one encoder's folder. The same goes for 23 more files" in project.problem({"data.features": "two"})
    for slide in slides(24):
        write_h5(project.root / "tiles" / f"{slide}.h5", coords=np.zeros((3, 2)))
    assert "patches file" in project.problem({"data.features": "tiles"})


def test_all_problems_come_at_once(project):
    np.save(project.features / "s1.npy", bag() * np.inf)
    (project.features / "s2.npy").write_bytes(b"")
    (project.features / "s3.npy").unlink()
    project.rows[4]["label"] = "A"
    write_lists(project.root / "splits_0.csv", train=slides(17), test=slides(16, 24))
    problems = project.problems({"splits.files": "splits_0.csv", "aggregators": ["mean", "abmill"]})
    wanted = ["s1.npy", "s2.npy", "'s3'", "only in case", "splits leak", "abmill"]
    assert [sum(text in problem for problem in problems) for text in wanted] == [1] * len(problems)


def test_an_unchanged_file_is_not_read_again_by_whatever_path(project):
    project.check()
    read, data = [], DataSpec(root=project.root, features="f/../f", labels="labels.csv", patient="case")
    cohort = load_cohort(data, "classification", Problems(), lambda facts, _: read.append(facts))
    assert (len(cohort.samples), read) == (24, [])


def test_a_changed_file_is_read_again(project):
    project.check()
    path = project.features / "s5.npy"
    before = path.stat()
    np.save(path, bag() * np.nan)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "non-finite" in project.problem()


def test_what_is_left_out_is_counted_and_left_out_for_every_encoder(project):
    shutil.copytree(project.features, project.root / "g")
    (project.root / "g/s0.npy").unlink()
    project.rows[1]["label"] = ""
    write_lists(project.root / "splits_0.csv", train=[*slides(16), "ghost"], test=slides(16, 22))
    settings = {"data.features": {"F": "f", "G": "g"}, "splits.files": "splits_0.csv"}
    assert "set it to 3" in project.problem(settings | {"data.allow_missing": 2})
    study = project.check(settings | {"data.allow_missing": 3})
    assert set(study.cohort.encoders["F"]) == set(study.cohort.encoders["G"]) == set(slides(2, 24))
    assert (
        "Left out: 1 row without features, 1 row without a label, 1 split id not in the label table, "
        "2 labelled slides in no split part."
    ) in notes.caveats(study)


@pytest.mark.parametrize("cause", ["their patient", "an identical bag"])
def test_a_leak_stops_the_run_unless_dropped_or_kept(project, cause):
    if cause == "their patient":
        project.rows[20]["case"] = "P0"
    else:
        np.save(project.features / "s20.npy", bag(0))
    write_lists(project.root / "splits_0.csv", train=slides(12), val=slides(12, 16), test=slides(16, 24))
    files = {"splits.files": "splits_0.csv"}
    assert f"(splits_0.csv): 1 of the 8 test slides have {cause} in the training part" in project.problem(files)
    dropped, kept = (project.check(files | {"splits.leaks": way}) for way in ("drop", "keep"))
    assert {dropped.cohort.samples[index].id for index in dropped.splits.folds[0].train} == set(slides(1, 12))
    assert (dropped.splits.dropped, kept.splits.leaked, len(kept.splits.folds[0].train)) == ({0: 1}, {0: 1}, 12)
    assert any("the splits leak" in line for line in notes.caveats(kept))


def test_barcodes_give_patients_and_sites_and_overrule_a_column(project):
    project.rename(BARCODES)
    assert "contradicts the TCGA barcodes" in project.problem()
    first = project.check({"data.patient": None}).cohort.samples[0]
    assert (first.patient, first.site) == ("TCGA-00-0000", "00")


def test_a_site_that_gives_the_label_away_is_told(project):
    for _ in range(2):  # the second time from memory
        assert "site-only AUC 1.000" in "".join(notes.caveats(project.check({"data.site": "dead"})))
    assert not notes.caveats(project.check({"data.site": "lab", "splits.by": "site"}))


def test_the_flag_is_read_in_the_stated_direction(project):
    project.rows[0]["dead"] = "1.0"
    assert "13 events, 11 censored" in notes.summary(project.check(SURVIVAL))[0]
    reverse = SURVIVAL | {"data.censored": "dead"}
    assert "11 events, 13 censored" in notes.summary(project.check(reverse))[0]
    project.rows[0]["dead"] = "Alive"
    assert "12 events, 12 censored" in notes.summary(project.check(SURVIVAL))[0]
    assert "name the column as data.event" in project.problem(reverse)


def test_a_fold_without_events(project):
    write_lists(project.root / "a.csv", train=slides(0, 24, 2), test=slides(1, 24, 2))
    write_lists(project.root / "b.csv", train=slides(20), test=["s20", "s22"])
    assert "training part of fold 0 has no events" in project.problem(SURVIVAL | {"splits.files": "a.csv"})
    study = project.check(SURVIVAL | {"splits.files": "b.csv"})
    assert "test part of fold 0 has no events" in "".join(notes.caveats(study))


def test_stamps_clinical_and_slide_tables_are_joined(project):
    patients = "".join(f"P{n},{'xy'[n % 2]}\n" for n in range(1, 13))
    (project.root / "clini.csv").write_text(f"PATIENT,label\n{patients}")
    (project.root / "slide.csv").write_text("PATIENT,FILENAME\n" + "".join(f"P{n // 2},s{n}.h5\n" for n in range(24)))
    keys = {"labels": "clini.csv", "slide_table": "slide.csv", "slide": "FILENAME", "patient": "PATIENT"}
    cohort = project.check({"data": keys | {"allow_missing": 3}}).cohort
    found = {sample.id: (sample.patient, sample.outcome.label) for sample in cohort.samples}
    assert found == {f"s{n}": (f"P{n // 2}", n // 2 % 2) for n in range(2, 24)}
    assert (len(cohort.without_label), cohort.without_features) == (2, ["'P12' (clini.csv line 13)"])


def test_na_is_nobodys_id(project):
    project.rows[2]["case"] = project.rows[4]["case"] = "NA"
    assert "'case' is blank in labels.csv line 4, labels.csv line 6" in project.problem()
