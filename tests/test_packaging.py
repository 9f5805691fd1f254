"""What a user gets without the repository: the wheel, and `init --from`."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from typer.testing import CliRunner

import milbench
from milbench.api.shipped_files import shipped_names
from milbench.cli.app import app
from milbench.experiment.benchmark_file import load_benchmark
from tests.project import ROOT


def test_the_wheel_has_every_module_and_benchmark_file(tmp_path):
    source = tmp_path / "source"
    for package in ("milbench", "baselines", "ptcmil", "benchmarks"):
        shutil.copytree(ROOT / package, source / package, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    files = {path.relative_to(source).as_posix() for path in source.rglob("*") if path.is_file()}
    scripts = {
        name for name in files if name.startswith("benchmarks/") and name.count("/") > 1 and name.endswith(".py")
    }
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        packed = {name.replace("milbench/shipped/", "benchmarks/") for name in wheel.namelist()}
    assert {name for name in packed if ".dist-info/" not in name} == files - scripts


def meaning(value, home):
    """Files by their content, and folders by their place in `home`."""
    if isinstance(value, dict):
        return {key: meaning(item, home) for key, item in value.items()}
    if isinstance(value, Path):
        return value.read_text() if value.is_file() else value.relative_to(home)
    return value


@pytest.mark.parametrize("name", [name for name in shipped_names() if name != "demo"])
def test_a_written_benchmark_means_the_same_and_stays_in_its_folder(tmp_path, name):
    out = milbench.init(out=tmp_path / "new/mine.yaml", from_=name)
    original = load_benchmark(ROOT / f"benchmarks/{name}.yaml")
    assert meaning(load_benchmark(out).model_dump(), out.parent) == meaning(original.model_dump(), ROOT)
    assert list(tmp_path.iterdir()) == [out.parent]


def test_the_demo_is_one_file_and_is_never_overwritten(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second = (CliRunner().invoke(app, ["init", "--from", name]) for name in ("Demo.yaml", "nsclc"))
    assert first.exit_code == 0 and first.output.endswith("milbench run benchmark.yaml\n")
    assert second.exit_code == 2 and "exists already" in second.output
    assert [path.read_text() for path in tmp_path.iterdir()] == [(ROOT / "benchmarks/demo.yaml").read_text()]


def test_a_users_edit_of_a_shared_file_is_kept_and_named(tmp_path, capsys):
    milbench.init(out=tmp_path / "first.yaml", from_="blca-clusters")
    base = tmp_path / "benchmarks/blca.yaml"
    base.write_text(base.read_text().replace("seeds: [0]", "seeds: [7]"))
    assert load_benchmark(milbench.init(out=tmp_path / "second.yaml", from_="blca-ablation")).seeds == [7]
    assert f"uses your {base}" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--from", "nslc"], "Did you mean 'nsclc'?"),
        (["--from", "ablation"], "ships no benchmark"),
        (["--from", "../pyproject"], "ships no benchmark"),
        (["--from", "demo", "--task", "grading"], "only with --out"),
        (["--features", "."], "--features and --labels"),
    ],
)
def test_a_wrong_request_writes_nothing(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(app, ["init", *options])
    assert result.exit_code == 2 and message in result.output
    assert not any(tmp_path.iterdir())
