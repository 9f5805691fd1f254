import re
import shlex
import shutil
from pathlib import Path

import pytest
import yaml
from typer.main import get_command
from typer.testing import CliRunner

import milbench
from milbench.api.shipped_files import shipped_names
from milbench.cli.app import app
from milbench.core import Recipe
from milbench.data.spec import DataSpec, Simulation, SplitSpec
from milbench.experiment.benchmark import Benchmark, Compute, FewShot
from milbench.experiment.benchmark_file import load_benchmark
from milbench.registry import Registry, default_settings
from tests.project import BUILT_IN, ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "results/README.md"])


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def commands(page):
    """The arguments of each milbench command in a page's shell blocks."""
    lines = [line for block in blocks(page, "sh") for line in block.splitlines()]
    return [shlex.split(found[1], True) for line in lines if (found := re.match("(?:exec )?milbench (.*)", line))]


@pytest.mark.parametrize("arguments", [line for page in PAGES for line in commands(page)], ids=" ".join)
def test_every_command_has_real_options_and_files(arguments, monkeypatch):
    monkeypatch.chdir(ROOT)
    verb, *options = arguments
    given = get_command(app).commands[verb].make_context(verb, options).params
    if str(given.get("file")).startswith("benchmarks/"):
        assert load_benchmark(Path(given["file"]), overrides=given["overrides"] or ()).aggregators
    assert given.get("from_") in (None, *shipped_names())


def test_the_examples_on_the_demo_run(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    demo = milbench.init(out="benchmarks/demo.yaml", from_="demo")
    demo.write_text(demo.read_text().replace("patients: 300", "patients: 30").replace("epochs: 6", "epochs: 1"))
    project.output("results/demo")
    exec(blocks("benchmark-file.md", "python")[0], names := {})
    assert names["results"].complete and milbench.run(demo, ray=False).complete
    milbench.simulate("new", patients=3, seed=1)
    exec(blocks("predict-and-maps.md", "python")[0], names)
    assert names["frame"].p_tumour.between(0, 1).all() and names["output"].logits.shape == (2,)
    examples = [line for page in PAGES for line in commands(page) if "results/demo" in line]
    assert {line[0] for line in examples} == {"predict", "heatmap"}
    for arguments in examples:
        assert CliRunner().invoke(app, arguments).exit_code == 0
        assert Path(arguments[arguments.index("--out") + 1]).stat().st_size


def test_the_examples_on_your_own_data_run(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    project.output("results/benchmark")
    Path("features").rename("uni")
    Path("features").mkdir()
    Path("uni").rename("features/uni")
    init, run, *_ = commands(ROOT / "docs/your-data.md")
    answers = ["--task", "classification", "--patient", "patient", "--classes", "normal,tumour"]
    for arguments in (init + answers, [*run, "--no-ray", "--set", "train.epochs=1"]):
        assert CliRunner().invoke(app, arguments).exit_code == 0
    assert "ptcmil" in Path("results/benchmark/table.tex").read_text()


@pytest.mark.parametrize("text", blocks("experiments.md", "yaml"), ids=lambda text: text.partition(":")[0])
def test_the_example_experiments_are_valid(tmp_path, text):
    home = shutil.copytree(ROOT / "benchmarks", tmp_path / "benchmarks")
    file = home / ("published" if "../" in text else ".") / "example.yaml"
    file.write_text(text if "extends" in text else f"extends: nsclc.yaml\n{text}")
    assert load_benchmark(file).aggregators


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
    keys |= {key for name in BUILT_IN for key in default_settings(Registry().get(name))}
    assert {key for key in keys if not re.search(rf"[`. {{]{key}[`:]", text)} == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    targets = re.findall(r"(?<!\[0)\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
