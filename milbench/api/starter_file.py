"""The text of a new benchmark file. Users' text appears only in quoted values, never in a comment."""

from typing import Any

from milbench.experiment.yaml_text import quoted

TEMPLATE = """\
# Run this with `milbench run FILE`, or only its checks with `milbench check FILE`. Paths are relative to this file.
name: {name}
task: {task}  # classification, grading (ordered classes) or survival
data:
{data}
  # site: hospital  # a column; TCGA barcodes give the site by themselves
splits: {{folds: 5, by: patient}}  # `by: site` holds sites out; `{{files: FOLDER}}` reads your split files
seeds: [0]
# train: {{epochs: 20}}  # overrides every method's own recipe
aggregators:  # `milbench list` shows them all, with their settings
  - mean
  - abmil
  - ptcmil
"""
MEANINGS = {
    "features": "or {encoder: folder, ...}, to compare encoders",
    "labels": "one row per slide",
    "slide": "the column that names the feature files",
    "patient": "a column, tcga_barcode, or none; no patient is ever on two sides of a split",
    "label": "the column to predict",
    "classes": "in order, the negative or lowest first",
    "time": "to the event or the last visit",
    "event": "1 in this column means that the event happened",
    "censored": "1 in this column means that no event was observed",
    "allow_missing": "how many rows may lack features or a label",
}


def starter_text(name: str, task: str, data: dict[str, Any]) -> str:
    lines = [
        f"  {key}: {_value(data[key])}  # {meaning}" for key, meaning in MEANINGS.items() if data.get(key) is not None
    ]
    return TEMPLATE.format(name=quoted(name), task=task, data="\n".join(lines))


def _value(value: str | int | list[str]) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(quoted, value))}]"
    return quoted(value) if isinstance(value, str) else str(value)
