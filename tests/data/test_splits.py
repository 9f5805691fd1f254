import json
import random
from collections import Counter

import pytest

from milbench.core import Outcome
from milbench.data.cohort import Cohort, Sample
from milbench.data.spec import DataSpec, SplitSpec
from milbench.data.splits import make_splits
from milbench.errors import Problems
from milbench.tasks import Classification
from tests.data.project import SURVIVAL, slides, write_lists

TRAIN, TEST = slides(16), slides(16, 24)
PART = dict.fromkeys(TRAIN, "train") | dict.fromkeys(TEST, "test")
CASES = {name: [slide.replace("s", "p") for slide in part] for name, part in {"train": TRAIN, "test": TEST}.items()}


def lines(header, rows):
    return "\n".join([header, *rows])


FLAGS = lines(",train,val,test", (f"{s},{part == 'train'},False,{part == 'test'}" for s, part in PART.items()))
FORMS = {
    "CLAM's flags": {"splits_0_bool.csv": FLAGS, "splits_0_descriptor.csv": ",train,val,test\na,8,0,4"},
    "flags, reordered": {"splits_0.csv": lines("Test;Train;", (f"{+(s in TEST)};{+(s in TRAIN)};{s}" for s in PART))},
    "PANTHER": {
        "os_k=0/train.csv": lines("case_id,slide_id", (f"x,{s}" for s in TRAIN)),
        "os_k=0/test.csv": lines("slide_id", TEST),
    },
    "Patho-Bench": {"k=all.tsv": lines("case_id\tslide_id\tfold_0", (f"x\t{s}\t{part}" for s, part in PART.items()))},
    "STAMP": {"splits.json": json.dumps({"splits": [{f"{part}_patients": ids for part, ids in CASES.items()}]})},
    "torchmil": {"splits.csv": lines("bag_name,split", (f"{s},{part}" for s, part in PART.items()))},
    "MIL_BASELINE": {
        "split_0.csv": lines(
            "train_slide_path,train_label,test_slide_path,test_label",
            (f"/d/{s}.pt,0," + (f"/d/{TEST[n]}.pt,0" if n < 8 else ",") for n, s in enumerate(TRAIN)),
        )
    },
}


def sides(study):
    """For each fold, the slides that are learnt from, and those that are tested."""
    samples = study.cohort.samples
    return [
        tuple({slide for index in part for slide in samples[index].slides} for part in (f.train + f.val, f.test))
        for f in study.splits.folds
    ]


@pytest.mark.parametrize("form", FORMS)
def test_each_tools_split_files(project, form):
    for name, text in FORMS[form].items():
        (path := project.root / "splits" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    assert sides(project.check({"splits.files": "splits"})) == [(set(TRAIN), set(TEST))]


def test_without_a_test_column_val_is_tested_and_validation_is_cut_from_training(project):
    write_lists(project.root / "splits/splits_0.csv", train=CASES["train"], val=CASES["test"])
    study = project.check(SURVIVAL | {"splits.files": "splits"})
    assert sides(study) == [(set(TRAIN), set(TEST))]
    assert study.splits.val_is_test and study.splits.folds[0].val


@pytest.mark.parametrize("files", ["splits", "splits/splits_*.csv"])
def test_clams_three_files_make_one_fold_and_folds_go_by_number(project, files):
    for number in (2, 10):
        write_lists(project.root / f"splits/splits_{number}.csv", train=TRAIN, test=TEST)
        (project.root / f"splits/splits_{number}_bool.csv").write_text(FLAGS)
        (project.root / f"splits/splits_{number}_descriptor.csv").write_text(",train,val,test\na,8,0,4")
    assert [fold.number for fold in project.check({"splits.files": files}).splits.folds] == [2, 10]


def test_numeric_ids_that_were_saved_as_floats(project):
    project.rename([str(number) for number in range(24)])
    write_lists(project.root / "s.csv", train=[str(n) for n in range(16)], test=[f"{n}.0" for n in range(16, 24)])
    assert sides(project.check({"splits.files": "s.csv"}))[0][1] == {str(n) for n in range(16, 24)}


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"train": TRAIN, "val": TEST, "test": []}, "no test part in splits_1.csv"),
        ({"train": TRAIN, "val": TEST[:4], "test set": TEST[4:]}, "has 'test set'. Rename it"),
        ({"train": [], "test": TEST}, "splits_1.csv lists no training ids"),
        ({"train": TRAIN, "test": [*TEST, "s99"]}, "1 split id not in the label table: 's99' (splits_1.csv line 10)"),
    ],
)
def test_a_mistake_in_a_split_file(project, second, message):
    write_lists(project.root / "splits/splits_0.csv", train=TRAIN, test=TEST)
    write_lists(project.root / "splits/splits_1.csv", **second)
    assert message in project.problem({"splits.files": "splits"})


def test_the_order_of_rows_changes_no_fold(project):
    before = project.check()
    random.Random(0).shuffle(project.rows)
    after = project.check()
    assert (after.cohort.samples, after.splits.folds) == (before.cohort.samples, before.splits.folds)
    assert project.check({"splits.seed": 1}).splits.folds != before.splits.folds


def random_cohort(rng):
    classes, samples = rng.randint(2, 4), []
    for patient in range(rng.randint(150, 300)):
        label, site = rng.choices(range(classes), range(1, classes + 1))[0], f"site{rng.randrange(20)}"
        for slide in range(rng.choice([1, 1, 1, 2, 4])):
            samples.append(Sample(f"{patient}.{slide}", str(patient), site, (), Outcome(label)))
    return Cohort(Classification(classes), "slide", samples, {}, {}, [], [])


@pytest.mark.parametrize("by", ["patient", "site"])
@pytest.mark.parametrize("seed", range(10))
def test_generated_folds(seed, by):
    rng, problems = random.Random(seed), Problems()
    cohort, spec = random_cohort(rng), SplitSpec(folds=rng.randint(2, 6), by=by, seed=seed)
    folds = make_splits(cohort, DataSpec(features="f", labels="l"), spec, True, problems).folds
    samples, everything = cohort.samples, list(range(len(cohort.samples)))

    def groups(part, kind):
        return {getattr(samples[index], kind) for index in part}

    def labels(part):
        return Counter(samples[index].outcome.label for index in part)

    assert not problems.found
    assert sorted(index for fold in folds for index in fold.test) == everything
    for fold in folds:
        rest = fold.train + fold.val
        assert sorted(rest + fold.test) == everything
        assert not groups(fold.train, "patient") & groups(fold.val, "patient")
        assert not any(groups(rest, kind) & groups(fold.test, kind) for kind in ("patient", by))
        assert len(fold.val) / len(rest) == pytest.approx(0.15, abs=0.02)
        for label, total in labels(everything).items():
            assert labels(fold.val)[label] == pytest.approx(0.15 * labels(rest)[label], abs=2)
            if by == "patient":
                assert labels(fold.test)[label] == pytest.approx(total / spec.folds, abs=2)
