import re

import pytest
import yaml

from milbench.core import Recipe
from milbench.data.spec import DataSpec, Simulation, SplitSpec
from milbench.experiment.benchmark import Benchmark, Compute, FewShot
from milbench.experiment.benchmark_file import load_benchmark
from milbench.registry import Registry, default_settings
from milbench.registry.lookup import installed
from tests.project import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_the_example_aggregator_runs_as_the_manual_says(project):
    source, as_module = blocks("adding-an-aggregator.md", "python")
    project.plugin(source)
    assert project.run(**yaml.safe_load(blocks("adding-an-aggregator.md", "yaml")[0])).complete
    exec(as_module, names := {})
    assert names["output"].assignments.shape == (50, 7)


def test_the_example_benchmark_file_is_valid(tmp_path):
    (tmp_path / "example.yaml").write_text(blocks("benchmark-file.md", "yaml")[0])
    assert load_benchmark(tmp_path / "example.yaml").aggregators[1].train == {"epochs": 50}


def test_every_key_and_setting_is_in_the_manual():
    text = " ".join(page.read_text() for page in PAGES)
    keys = {
        key
        for section in (Benchmark, Compute, FewShot, DataSpec, Simulation, SplitSpec)
        for key in section.model_fields
    }
    keys |= set(vars(Recipe()))
    keys |= {
        key
        for point in installed()
        if point.dist.name == "milbench"
        for key in default_settings(Registry().get(point.name))
    }
    assert {key for key in keys if not re.search(rf"[`. {{]{key}[`:]", text)} == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"(?<!\[0)\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
