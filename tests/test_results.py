"""The published results, and what the manual repeats of them."""

import re

import pandas as pd
import pytest

from benchmarks.capped.__main__ import BENCHMARKS, export
from milbench.experiment.benchmark_file import load_benchmark
from milbench.reporting.write import AGGREGATE_FILES
from tests.project import ROOT

PUBLISHED = ROOT / "results/tcga-hipt"


def table_of(text):
    header, _, *rows = [line.strip("| ").split(" | ") for line in text.splitlines() if line.startswith("|")]
    return pd.DataFrame(rows, columns=header)


def test_an_export_names_no_patient_and_no_local_path(project):
    first, to = project.run(), project.folder / "public/one"
    export(project.out, to, project.folder)
    assert {path.name for path in to.iterdir()} <= set(AGGREGATE_FILES)
    assert not any(re.search(rf"sim\d|{project.folder}", path.read_text()) for path in to.iterdir())
    assert load_benchmark(to / "resolved.yaml").data.root == project.folder
    assert (to / "table.md").read_text() == (first.out / "table.md").read_text()


@pytest.mark.parametrize("name", BENCHMARKS)
def test_a_published_table_is_whole_and_of_its_benchmark_file(name):
    ran, shipped = map(load_benchmark, (PUBLISHED / name / "resolved.yaml", ROOT / f"benchmarks/capped/{name}.yaml"))
    unused = {"data": {"source"}}
    assert ran.model_dump(exclude=unused) == shipped.model_dump(exclude=unused)
    table = pd.read_csv(PUBLISHED / name / "table.csv")
    assert (table.finished == 5).all() and (table.planned == 5).all()


def test_nothing_published_names_a_patient():
    texts = [path.read_text() for path in PUBLISHED.rglob("*.*") if path.suffix != ".png"]
    assert texts and not any(re.search(r"TCGA-\w\w-", text) for text in texts)


@pytest.mark.parametrize(("column", "name"), [(1, "nsclc"), (2, "luad"), (3, "blca")])
def test_the_readme_repeats_the_published_figures(column, name):
    shown = table_of((ROOT / "README.md").read_text().partition("## Results")[2].partition("\n## ")[0])
    published = table_of((PUBLISHED / name / "table.md").read_text())
    marks = [" †" * title.endswith("†") for title in published.Aggregator]
    assert list(shown.iloc[:, column]) == list(published.iloc[:, 2] + marks)
    assert [title.lower().replace("-", "")[:3] for title in shown.Method] == list(published.Aggregator.str[:3])
