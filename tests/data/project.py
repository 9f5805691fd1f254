"""A small, sound, simulated project, which tests then spoil."""

from itertools import zip_longest

import h5py
import numpy as np
import pytest
import yaml

import milbench
from milbench.errors import InputError

SURVIVAL = {"task": "survival", "data.time": "months", "data.event": "dead", "data.classes": None}


def bag(seed=0, patches=3, width=4):
    return np.random.default_rng(seed).standard_normal((patches, width), np.float32)


def write_h5(path, attributes=None, coords_attributes=None, **arrays):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.update(arrays)
        file.attrs.update(attributes or {})
        if coords_attributes:
            file["coords"].attrs.update(coords_attributes)


def write_lists(path, **parts):
    """As CLAM does."""
    path.parent.mkdir(exist_ok=True)
    rows = enumerate(zip_longest(*parts.values(), fillvalue=""))
    path.write_text("\n".join(["," + ",".join(parts), *(f"{n}," + ",".join(row) for n, row in rows)]))


def slides(*span):
    return [f"s{number}" for number in range(*span)]


class Project:
    """Slide s<n> is of patient p<n>, on line n + 2, and of class b (with an event) if n is odd."""

    def __init__(self, root):
        self.root, self.features, self.table = root, root / "f", root / "labels.csv"
        self.features.mkdir()
        self.rows = [
            {"slide_id": f"s{n}", "case": f"p{n}", "label": "ab"[n % 2], "months": n + 1, "dead": n % 2, "lab": n // 4}
            for n in range(24)
        ]
        for number in range(24):
            np.save(self.features / f"s{number}.npy", bag(number))

    def rename(self, names):
        for row, name in zip(self.rows, names, strict=False):
            (self.features / f"{row['slide_id']}.npy").rename(self.features / f"{name}.npy")
            row["slide_id"] = name

    def save(self):
        lines = [self.rows[0], *(row.values() for row in self.rows)]
        self.table.write_text("".join(",".join(map(str, line)) + "\n" for line in lines))

    def check(self, overrides=()):
        self.save()
        data = {"features": "f", "labels": "labels.csv", "patient": "case"}
        benchmark = {"task": "classification", "data": data, "splits": {"folds": 3}, "aggregators": ["mean"]}
        (self.root / "b.yaml").write_text(yaml.safe_dump(benchmark))
        return milbench.check(self.root / "b.yaml", overrides=overrides)

    def problems(self, overrides=()):
        with pytest.raises(InputError) as caught:
            self.check(overrides)
        return caught.value.problems

    def problem(self, overrides=()):
        problems = self.problems(overrides)
        assert len(problems) == 1, problems
        return problems[0]
