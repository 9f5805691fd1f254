import csv
import io
import re
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
from matplotlib import rc_context
from sklearn.metrics import confusion_matrix

from milbench.files import write_together
from milbench.reporting.figures import classes, sweep
from milbench.reporting.figures.canvas import STYLE, palette_of
from milbench.reporting.figures.survival import risk_groups
from milbench.reporting.mistakes import common_mistakes
from milbench.reporting.results import Results
from milbench.reporting.usage import cluster_use
from milbench.reporting.view import views_of
from milbench.reporting.write import AGGREGATE_FILES, result_files
from tests.project import ROOT
from tests.reporting.runs import HOSTILE, make_run


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts.append(text)


def view_of(out, rows, **options):
    return views_of(make_run(out, rows, **options))[0]


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    planned = {HOSTILE[0]: {"swept": {HOSTILE[1]: HOSTILE[2]}}, HOSTILE[1]: {"tuned": {"setting": "<b>chosen"}}}
    results = make_run(
        tmp_path_factory.mktemp("hostile"),
        dict.fromkeys(HOSTILE[:4], 0.5),
        classes=HOSTILE[:2],
        features=["../../up"],
        ids="=<script>secret{}",
        planned=planned,
        name=HOSTILE[0],
        notes=HOSTILE,
    )
    return results, result_files(results)


def test_the_page_stands_alone_and_keeps_text_as_text(hostile):
    page = Page(hostile[1]["report.html"])
    assert not page.tags & {"script", "link", "b"}
    assert all(link.startswith(("data:image/png", "#")) for link in page.links)
    assert {*HOSTILE, "<b>chosen"} <= set(page.texts)
    assert any(text.startswith("=<script>secret") for text in page.texts)


def test_no_csv_cell_is_a_formula(hostile):
    tables = [content for name, content in hostile[1].items() if name.endswith(".csv") and content]
    cells = [cell for table in tables for row in csv.reader(io.StringIO(table)) for cell in row]
    assert "'=<script>secret0" in cells and f"'{HOSTILE[3]}" in cells
    assert not [cell for cell in cells if cell.startswith(("=", "@"))]


def test_aggregate_files_name_no_slide(hostile):
    assert not [name for name in AGGREGATE_FILES if "secret" in hostile[1][name]]


@pytest.mark.filterwarnings("ignore:Glyph")
def test_legends_keep_labels_as_they_are(hostile):
    (view,) = views_of(hostile[0])
    with rc_context(STYLE):
        texts = classes.roc(view, palette_of(view.rows)).figure.legends[0].get_texts()
    assert [text.get_text().partition(": AUC")[0] for text in texts] == HOSTILE[:4]


def test_names_cannot_steer_a_path(tmp_path):
    views = views_of(make_run(tmp_path, {"a": 1}, features=["../A", "/a"], cohorts=["..\\中"]))
    suffixes = {view.suffix for view in views}
    assert len(suffixes) == 4 and all(re.fullmatch("[-a-z0-9]+", suffix) for suffix in suffixes)


def test_same_records_same_bytes_and_stale_figures_go(tmp_path):
    results = make_run(tmp_path, {"ptcmil": 1}, classes=())
    write_together(tmp_path, {f"figures/{name}": "" for name in ("roc.png", "sweep-2-uni.pdf", "mine.png")})
    files = result_files(results)
    write_together(tmp_path, files)
    assert {path.stem for path in tmp_path.glob("figures/*")} == {
        "kaplan_meier",
        "learning",
        "cost",
        "clusters",
        "mine",
    }
    with rc_context({"lines.linewidth": 9, "axes.facecolor": "red"}):
        assert result_files(Results(tmp_path, results.manifest)).items() <= files.items()
    assert not any(b"CreationDate" in content for name, content in files.items() if name.endswith(".pdf") and content)


def test_a_run_with_nothing_finished_has_a_report(tmp_path):
    files = result_files(make_run(tmp_path, {"a": 1}, missing=[("a", 0), ("a", 1)]))
    assert "incomplete: 0 of 2 trials" in files["report.html"]


def test_reporting_needs_no_heavy_library():
    code = (
        "import sys, milbench.reporting.write, milbench.reporting.page.render;"
        "assert not {'torch', 'sklearn', 'sksurv'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)


@pytest.mark.parametrize("names", [("a", "b"), ("a", "b", "c")])
def test_class_figures_agree_with_the_scores(tmp_path, names):
    view = view_of(tmp_path, {"a": 1}, classes=names, patients=120)
    area = np.trapezoid(*classes.roc(view, palette_of("a")).figure.axes[0].lines[0].get_data()[::-1])
    assert area == pytest.approx(view.rows["a"].scores["auc"].mean, abs=0.002)
    labels, outputs = (np.concatenate([t.predictions[field] for t in view.trials["a"]]) for field in (2, 4))
    expected = confusion_matrix(labels, outputs.argmax(1), normalize="true")
    np.testing.assert_allclose(classes.confusion_shares(view.trials["a"]), expected)
    stated, observed = classes.reliability(view.trials["a"])
    assert stated.mean() == pytest.approx(outputs[:, 1].mean() if len(names) == 2 else outputs.max(1).mean())
    assert observed.mean() == pytest.approx(np.mean(labels == (1 if len(names) == 2 else outputs.argmax(1))))


def test_risk_groups_hold_each_patient_once_whatever_a_folds_scale(tmp_path):
    trials = view_of(tmp_path, {"a": 3}, classes=(), seeds=2).trials["a"]
    times, _, high = risk_groups(trials)
    assert len(times) == 60 and times[high].mean() < times[~high].mean()
    shifted = [
        t._replace(predictions=t.predictions._replace(outputs=t.predictions.outputs + 99 * t.place[0])) for t in trials
    ]
    assert (risk_groups(shifted)[2] == high).all()


def test_a_sweep_is_drawn_in_order_against_the_best_baseline(tmp_path):
    swept = {f"p (k={k})": {"entry": "p", "swept": {"k": k}} for k in (10, 2)}
    view = view_of(tmp_path, {"weak": 0, "strong": 1.5, "p (k=10)": 3, "p (k=2)": 1}, planned=swept)
    (axes,) = sweep.sweep(view, palette_of(view.rows)).figure.axes
    means = {label: row.scores["auc"].mean for label, row in view.rows.items()}
    assert [tick.get_text() for tick in axes.get_xticklabels()] == ["2", "10"]
    assert [list(line.get_ydata()) for line in axes.lines] == [
        [means["p (k=2)"], means["p (k=10)"]],
        [means["strong"]] * 2,
    ]


def test_cluster_use_tells_a_bag_from_the_model(tmp_path):
    use = cluster_use(view_of(tmp_path, {"ptcmil": 1}).trials["ptcmil"])
    assert use.shares.tolist() == [0.75, 0.25, 0]
    assert (use.per_bag, use.per_model) == pytest.approx((1.755, 2.951), abs=1e-3)


def test_mistakes_are_those_of_most_methods(tmp_path):
    results = make_run(tmp_path / "classes", dict.fromkeys("abc", 0.7))
    frame = results.predictions
    wrong = ((frame.p_tumour > 0.5) != (frame.label == "tumour")).groupby(frame.id).sum()
    found = common_mistakes(views_of(results)[0])
    assert found and {mistake.id: mistake.methods for mistake in found} == wrong[wrong >= 2].to_dict()

    assert not common_mistakes(view_of(tmp_path / "right", {"a": 99}, classes=()))
    found = common_mistakes(view_of(tmp_path / "reversed", {"a": -99}, classes=()))
    events = sorted((float(m.truth.split()[-1]), m.called) for m in found if m.truth.startswith("event"))
    assert (events[0][1], events[-1][1]) == ("too low a risk", "too high a risk")


def test_a_method_keeps_its_look_from_run_to_run_and_no_two_rows_share_one():
    many = palette_of(["mine", "ptcmil", "wikg", *map(str, range(15)), "abmil"])
    assert palette_of(["abmil", "ptcmil"]).items() <= many.items()
    assert len({tuple(look.values()) for look in many.values()}) == len(many)
