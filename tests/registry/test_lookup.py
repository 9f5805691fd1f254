import pytest
import torch

import milbench
from milbench import Aggregator, Bag, Classification, InputError, Output, register
from milbench.core.aggregator import REGISTERED
from milbench.registry import Registry
from milbench.registry.lookup import installed
from tests.project import ABMIL, GRADING, MY_POOL, SURVIVAL, install_package


@pytest.mark.parametrize("task", [{}, GRADING, SURVIVAL], ids=["classification", "grading", "survival"])
def test_the_ten_line_plugin_runs_every_task(project, task):
    results = project.run(aggregators=[{"name": "my_pool", "width": 5}], plugins=project.plugin(), **task)
    assert results.complete
    assert project.weights(results.cells[0].planned["hash"])["model.embed.weight"].shape == (5, 8)


def test_a_plugin_belongs_to_the_benchmark_that_lists_it(project):
    milbench.check(project.write(aggregators=["my_pool"], plugins=project.plugin()))
    with pytest.raises(InputError, match="Unknown aggregator 'my_pool'"):
        milbench.check(project.write(aggregators=["my_pool"]))


@pytest.mark.parametrize("source", ["import absent_library", "def broken(:", "raise SystemExit", MY_POOL + "1 / 0"])
def test_a_broken_plugin_is_explained_and_breaks_no_other_method(project, capsys, source):
    plugins = project.plugin(source)
    with pytest.raises(InputError, match=r"my_pool.py failed to import: \w+"):
        milbench.check(project.write(aggregators=[ABMIL, "my_pool"], plugins=plugins))
    assert project.run(aggregators=[ABMIL, "my_pool"], plugins=plugins, options={"only": "abmil"}).complete
    assert "failed to import" in capsys.readouterr().err


def test_a_misspelt_annotation_is_explained_and_breaks_no_listing(project, capsys):
    plugins = project.plugin(MY_POOL.replace("width: int", "width: Int"))
    with pytest.raises(InputError, match="annotations of its settings cannot be read.*'Int'"):
        milbench.check(project.write(aggregators=["my_pool"], plugins=plugins))
    assert "abmil" in milbench.aggregators([project.folder / plugins[0]]).name.tolist()
    assert "'Int'" in capsys.readouterr().err


def test_a_name_taken_twice_names_both_places(project):
    project.plugin(MY_POOL.replace("my_pool", "abmil"))
    registry = Registry([project.folder / "my_pool.py"])
    with pytest.raises(InputError, match="'abmil' is taken twice, by ABMIL in .*abmil.py and MyPool in .*my_pool.py"):
        registry.get("abmil")
    assert registry.get("mean").__name__ == "MeanPooling"


def test_a_broken_entry_point_breaks_no_other_method(tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(install_package(tmp_path, "shaky", "import absent_library"))
    installed.cache_clear()
    try:
        with pytest.raises(InputError, match="'shaky' .* failed to import: .*absent_library"):
            Registry().get("shaky")
        assert "abmil" in milbench.aggregators().name.tolist()
        assert "'shaky'" in capsys.readouterr().err
    finally:
        installed.cache_clear()


def test_create_builds_a_plain_module_registered_in_the_same_program():
    try:

        @register("inline")
        class Inline(Aggregator):
            def __init__(self, in_dim, task, scale: float):
                super().__init__()
                self.scale = scale

            def forward(self, bag):
                return Output(self.scale * bag.features.mean(0))

        model = milbench.create("inline", in_dim=2, task=Classification(2), scale="2")
        assert model(Bag(torch.ones(3, 2))).logits.tolist() == [2, 2]
        with pytest.raises(InputError, match="inline needs the setting 'scale'"):
            milbench.create("inline", in_dim=2, task=Classification(2))
    finally:
        del REGISTERED["inline"]


def test_an_empty_bag_is_refused():
    with pytest.raises(ValueError, match="a patch or more"):
        Bag(torch.empty(0, 8))
