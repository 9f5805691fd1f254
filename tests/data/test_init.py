import subprocess
import sys

import pytest
from typer.testing import CliRunner

import milbench
from milbench.cli.app import app
from milbench.errors import InputError


def init(project, *answers, **options):
    """Gives the study of the new file. Every answer must be asked for."""
    project.save()
    waiting = list(answers)
    out = milbench.init(
        project.features, project.table, project.root / "new/b.yaml", ask=lambda _: waiting.pop(0), **options
    )
    assert not waiting
    return milbench.check(out)


def command(project, *options):
    project.save()
    paths = ["--features", project.features, "--labels", project.table, "--out", project.root / "b.yaml"]
    return CliRunner().invoke(app, ["init", *map(str, paths), *options])


def test_barcodes_and_a_lone_column_need_only_the_task(project):
    project.rename([f"TCGA-05-{number:04d}-01Z" for number in range(24)])
    project.rows = [{"grade": row["dead"], "file": f"{row['slide_id']}.svs"} for row in project.rows]
    data = init(project, "grading").benchmark.data
    assert (data.slide, data.label, data.patient, data.labels) == ("file", "grade", "tcga_barcode", ["../labels.csv"])


def test_what_cannot_be_known_is_asked(project):
    (project.features / "s0.npy").unlink()
    data = init(project, "classification", "cas", "case", "b, a", "yes").benchmark.data
    assert (data.patient, data.classes, data.allow_missing) == ("case", ["b", "a"], 1)


def test_the_flags_direction_is_asked_whatever_its_name(project):
    data = init(project, "survival", "none", "months", "dead", "censored").benchmark.data
    assert (data.time, data.event, data.censored) == ("months", None, "dead")


def test_row_numbers_are_not_taken_for_numbered_files(project):
    project.rename([str(23 - number) for number in range(24)])
    project.rows = [{"row": number} | row for number, row in enumerate(project.rows)]
    assert (
        init(project, "slide_id", task="classification", patient="none", classes="a,b").benchmark.data.slide
        == "slide_id"
    )


def test_users_text_stays_text(project):
    classes = ["no: #1 {x}", "*é\\'"]
    project.rows = [{"[id]": row["slide_id"], "null": classes[row["dead"]]} for row in project.rows]
    study = init(project, task="classification", patient="none", classes=classes)
    assert list(study.cohort.task.classes) == classes


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("", ["--task", "--patient"]),
        ("--task survival --patient case", ["--time", "--event", "--censored"]),
        ("--task grading --patient case", ["--classes"]),
        ("--task grading --patient case --classes a,c", ["outside data.classes"]),
        ("--task grading --patient cases", ["--patient cannot be 'cases'. Did you mean 'case'?"]),
        ("--patient case --time months --event dead", ["--allow-missing 1"]),
    ],
)
def test_without_a_terminal_the_options_are_named_and_nothing_is_written(project, options, named):
    (project.features / "s0.npy").unlink()
    result = command(project, *options.split())
    assert result.exit_code == 2
    assert all(option in result.stderr for option in named), result.stderr
    assert not (project.root / "b.yaml").exists()


def test_an_empty_answer_stops(project):
    with pytest.raises(InputError, match="--patient"):
        init(project, "", task="classification")


def test_a_file_is_never_overwritten(project):
    options = ["--patient", "case", "--time", "months", "--event", "dead"]
    assert command(project, *options).exit_code == 0
    written = (project.root / "b.yaml").read_text()
    assert "exists already" in command(project, *options, "--allow-missing", "3").stderr
    assert (project.root / "b.yaml").read_text() == written


def test_the_command_loads_nothing_heavy():
    code = "import sys, milbench.cli.app; sys.exit(bool({'torch', 'numpy', 'pydantic', 'pooch'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
