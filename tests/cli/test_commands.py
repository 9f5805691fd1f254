import subprocess
import sys

import pytest
from typer.testing import CliRunner

from milbench.cli.app import app
from tests.project import ABMIL, MY_POOL, ROOT


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def test_help_imports_nothing_heavy():
    code = "import sys, milbench.cli.app; print({'torch', 'pandas', 'numpy', 'ray', 'mlflow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True, cwd=ROOT).strip() == "set()"


def test_run_and_report_print_the_table(project):
    file = project.write(aggregators=[ABMIL | {"label": "[bold]x"}, "mean"], data={"root": "nowhere"})
    options = ["--data", project.folder, "--only", "abmil", "--set", "train.epochs=1", "--no-ray"]
    for result in (invoke("run", file, "--out", project.output(), *options), invoke("report", project.out)):
        assert result.exit_code == 0
        assert "[bold]x" in result.stdout
    assert [len(record["curves"]) for record in project.records().values()] == [1, 1]


def test_the_default_folder_is_under_results_whatever_the_name(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    out = project.output("results/_._up")
    assert invoke("run", project.write(name="../up"), "--no-ray").exit_code == 0
    assert (out / "table.md").exists()


def test_dry_run_lists_the_trials_and_which_are_done(project):
    project.run()
    lines = invoke("run", project.write(seeds=[0, 1]), "--out", project.out, "--dry-run").output.splitlines()
    assert [line.split()[1] for line in lines if "abmil (features, fold 0" in line] == ["done", "to"]
    assert len(project.records()) == 2


def test_a_failing_trial_fails_alone_with_its_cause_and_log(project):
    raising = MY_POOL.replace("return Output", "raise KeyError('lost')\n        return Output")
    rows = ["my_pool", ABMIL | {"label": "wild", "train": {"lr": 1e30}}, ABMIL]
    result = invoke(
        "run", project.write(aggregators=rows, plugins=project.plugin(raising)), "--out", project.output(), "--no-ray"
    )
    assert result.exit_code == 1
    assert "KeyError: 'lost'" in result.output
    assert "Diverged" in result.output
    logs = list(project.out.glob("logs/*.log"))
    assert len(logs) == 4
    assert all(str(log) in result.output and "Traceback" in log.read_text() for log in logs)
    assert (project.out / "table.md").read_text().count("incomplete: 0 of 2") == 2
    assert invoke("report", project.out).exit_code == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "data.labels=absent.csv"], "absent.csv does not exist"),
        (["--set", "data.features=absent"], "absent does not exist"),
        (["--set", "data.label=lable"], "no column 'lable' (data.label). Did you mean 'label'?"),
        (["--set", "data.patient=null"], "data.patient is required"),
        (["--set", "sedes=[1]"], "Unknown key 'sedes'. Did you mean 'seeds'?"),
        (["--set", "splits.fold=3"], "Unknown key 'splits.fold'. Did you mean 'folds'?"),
        (["--set", "train.epoch=3"], "Unknown key 'epoch'. Did you mean 'epochs'?"),
        (["--set", "train.epochs=0"], "epochs must be above 0"),
        (["--set", "train.lr=fast"], "lr cannot be 'fast'"),
        (["--set", "task=regression"], "task cannot be 'regression'"),
        (["--set", "task=survival"], "exactly one of data.event"),
        (["--set", "aggregators=[abmli]"], "Unknown aggregator 'abmli'. Did you mean 'abmil'?"),
        (["--set", "aggregators=[mean, mean]"], "its own `label`"),
        (["--set", "aggregators.abmil.droput=0"], "no setting 'droput'. Did you mean 'dropout'?"),
        (["--set", "aggregators.abmil.embed_dim=wide"], "'embed_dim' cannot be 'wide'"),
        (["--set", "aggregators=[{name: ptcmil, clusters: 0}]"], "clusters must be from 1"),
        (["--set", "aggregators=[max]", "--set", "data.classes=null"], "max singles out a class"),
        (["--set", "compute.threads=9999"], "cores are available"),
        (["--set", "epochs"], "--set takes key=value"),
        (["--only", "ptcmil"], "no aggregator 'ptcmil'"),
        (["--no-ray", "--address", "auto"], "cannot go with --no-ray"),
        (["--address", "ray://head:10001"], "--address takes host:port or auto"),
        (["--tracking-uri", "nonsense://x"], "MLflow cannot use"),
    ],
)
def test_bad_input_gets_status_2_and_one_message_before_any_training(project, options, message):
    result = invoke("run", project.write(), "--out", project.out, *options)
    assert result.exit_code == 2
    assert message in result.output
    assert "problems:" not in result.output
    assert not project.records()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "cannot be read"),
        ("", "is not a benchmark file"),
        ("task: [", "not valid YAML"),
        ("task: grading\ntask: survival", "line 2: not valid YAML: the key 'task' is given twice"),
        ("extends: bad.yaml", "extends itself"),
        ("task: grading\naggregators: [mean]", "The key 'data' is required"),
    ],
)
def test_a_bad_benchmark_file_gets_status_2(tmp_path, text, message):
    if text is not None:
        (tmp_path / "bad.yaml").write_text(text)
    result = invoke("check", tmp_path / "bad.yaml")
    assert (result.exit_code, message in result.output) == (2, True)


def test_report_needs_a_run(tmp_path):
    result = invoke("report", tmp_path)
    assert (result.exit_code, "no run.json" in result.output) == (2, True)


def test_list_shows_paper_size_and_settings(project):
    project.plugin()
    result = invoke("list", "--plugin", project.folder / "my_pool.py")
    line = next(line for line in result.stdout.splitlines() if " abmil " in line)
    assert all(part in line for part in ("Ilse et al.", "788,739", "embed_dim=512"))
    assert "width=128" in next(line for line in result.stdout.splitlines() if "my_pool" in line)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("", "", None),
        ("task.out_dim", "2", "needs logits of shape [3]"),
        (".mean(0)", ".std(0)", "not finite on a bag of 1"),
        (".relu()", ".relu().sqrt().nan_to_num().detach().mul(0)", "held-out AUC"),
        ("(bag.features)", "(nn.functional.dropout(bag.features))", "the same bag gives different logits"),
        ("(bag.features)", "(bag.features.mul_(2))", "changes the bag's features"),
    ],
)
@pytest.mark.filterwarnings("ignore:std")
def test_verify_names_what_is_wrong_with_a_plugin(project, old, new, complaint):
    project.plugin(MY_POOL.replace(old, new))
    result = invoke("verify", "my_pool", "--plugin", project.folder / "my_pool.py")
    assert result.exit_code == (1 if complaint else 0)
    assert (complaint or "ok      Learns") in result.stdout


@pytest.mark.parametrize(
    ("start", "step", "complaint"),
    [
        ("nn.Linear(1, 1).bias.item()", "self.shift", "must be in its state_dict"),
        ("0", "self.shift + 1", "the same bag gives different logits"),
    ],
)
def test_verify_finds_hidden_state(project, start, step, complaint):
    source = MY_POOL.replace("self.embed =", f"self.shift = {start}\n        self.embed =")
    source = source.replace("return Output", f"self.shift = {step}\n        return Output")
    project.plugin(source.replace("(bag.features)", "(bag.features + self.shift)"))
    assert complaint in invoke("verify", "my_pool", "--plugin", project.folder / "my_pool.py").stdout
