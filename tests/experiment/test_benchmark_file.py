import pytest

from milbench import InputError
from milbench.experiment.benchmark_file import load_benchmark

BASE = "task: classification\naggregators: [mean]\ndata: {features: f, labels: l.csv%s}\ntrain: {epochs: 3}\n"


@pytest.fixture
def load(tmp_path):
    for name, text in {
        "a/rooted": BASE % ", root: ../data",
        "a/plain": BASE % "",
        "a/partial": "task: classification\naggregators: [mean]\ndata: {patient: none}",
        "b/uni": "data: {features: uni}",
        "b/fewshot": "extends: ../a/plain.yaml\nfewshot: {target: ../a/rooted.yaml}",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / f"{name}.yaml").write_text(text)

    def load(text, *overrides):
        (tmp_path / "b/main.yaml").write_text(text)
        return load_benchmark(tmp_path / "b/main.yaml", overrides=overrides)

    return load


@pytest.mark.parametrize(
    ("text", "overrides", "root"),
    [
        ("extends: ../a/plain.yaml", [], "a"),
        ("extends: ../a/plain.yaml\ndata: {features: other}", [], "a"),
        ("extends: ../a/partial.yaml\ndata: {features: f, labels: l.csv}", [], "b"),
        ("extends: [../a/rooted.yaml, uni.yaml]", [], "data"),
        ("extends: ../a/rooted.yaml", ["data.root=null"], "a"),
        ("extends: ../a/rooted.yaml\ndata: {root: here}", [], "b/here"),
    ],
)
def test_the_root_is_the_stated_one_or_the_folder_that_first_names_features(load, tmp_path, text, overrides, root):
    assert load(text, *overrides).data.root == tmp_path / root


def test_a_fewshot_target_keeps_its_root_when_its_features_change(load, tmp_path):
    target = load("extends: fewshot.yaml\nfewshot: {target: {data: {features: uni}}}").fewshot.target
    assert (target.data.root, target.data.features) == (tmp_path / "data", {"uni": "uni"})


def test_null_restores_a_recipes_value_but_turns_patience_off(load):
    assert load("extends: ../a/plain.yaml", "train.epochs=null", "train.patience=null").train == {"patience": None}


def test_a_bare_number_of_seeds_is_refused_as_it_could_be_a_count(load):
    with pytest.raises(InputError, match="seeds cannot be 3"):
        load("extends: ../a/plain.yaml\nseeds: 3")
