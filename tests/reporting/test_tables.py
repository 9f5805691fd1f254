import shutil
import subprocess
from pathlib import Path

import pytest

from milbench.reporting import escaping
from milbench.reporting.tables import as_latex, as_markdown
from tests.reporting.runs import HOSTILE, make_run

GOLDEN = Path(__file__).parent / "golden"


def example(out):
    quoted = {"features": "uni", "metric": "auc", "mean": 0.999, "sd": 0.01, "source": "Table 1 of a paper"}
    return make_run(
        out,
        {"mean": 0.2, "clam_sb": 1.5, "ptcmil": 1.6, "failed": 3},
        cohorts=["Elsewhere"],
        missing=[("failed", 1)],
        quoted=[quoted | {"aggregator": "mean"}, quoted | {"aggregator": "ptcmil", "features": "other"}],
    ).comparison


def test_golden_tables(tmp_path):
    comparison = example(tmp_path)
    assert as_markdown(comparison) == (GOLDEN / "table.md").read_text(encoding="utf-8")
    assert as_latex(comparison) == (GOLDEN / "table.tex").read_text(encoding="utf-8")


def test_markdown_keeps_text_as_text():
    assert (
        escaping.markdown("a|b\n<i>*c*</i> [x](y) _d_ e_f\x1b")
        == r"a\|b \<i\>\*c\*\</i\> \[x\](y) \_d\_ e_f" + "\ufffd"
    )


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
@pytest.mark.parametrize("packages", ["booktabs", "booktabs,graphicx"])
def test_latex_compiles_with_hostile_text(tmp_path, packages):
    latin = "".join(map(chr, range(0x20, 0x250)))
    texts = {"features": HOSTILE[:2], "cohorts": HOSTILE[2:3], "name": " ".join(HOSTILE), "notes": [*HOSTILE, latin]}
    comparison = make_run(
        tmp_path, dict.fromkeys(HOSTILE, 1), folds=1, classes=("a", "b"), patients=8, **texts
    ).comparison
    document = (
        rf"\documentclass{{article}}\usepackage{{{packages}}}\begin{{document}}{as_latex(comparison)}\end{{document}}"
    )
    (tmp_path / "paper.tex").write_text(document, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-1500:]
