"""Runs made of simulated records, without any training."""

from itertools import product

import numpy as np
import torch

from milbench.core import Outcome
from milbench.experiment.records import Records
from milbench.reporting.results import Results
from milbench.tasks import Classification, Grading, Survival

HOSTILE = [
    "<script>alert('&')</script>",
    r"_$\nosuch{$ 50% #1 ^~",
    "[a|b] *中文* é ą β --",
    "=SUM(A1)",
    r"\end{table}\nosuch",
    'two\n\nlines \x1b[31m "`',
]


def make_run(
    out,
    rows,
    classes=("normal", "tumour"),
    patients=60,
    folds=2,
    seeds=1,
    draws=1,
    features=("uni",),
    cohorts=(),
    ids="s{}",
    planned=None,
    missing=(),
    undefined=(),
    **manifest,
):
    """`rows`: each label's signal. No `classes` means survival. `missing` and `undefined` list (label, fold)."""
    out.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    if classes:
        task = (Grading if len(classes) > 2 else Classification)(classes)
        outcomes = [Outcome(i // folds % len(classes)) for i in range(patients)]
    else:
        task = Survival()
        outcomes = [Outcome(int(i // folds % 3 > 0), float(rng.exponential(30) // 1 + 1)) for i in range(patients)]
    samples = [(ids.format(i), f"p{i}", [ids.format(i)]) for i in range(patients)]
    everyone = range(patients)
    parts = {
        str(k): {"train": [i for i in everyone if i % folds != k], "val": [], "test": list(everyone[k::folds])}
        for k in range(folds)
    }
    shared = {cohort: rng.normal(size=(patients, len(classes) or 1)) for cohort in ("", *cohorts)}
    trials = []
    for encoder, label, fold, seed, draw, cohort in product(
        features, rows, range(folds), range(seeds), range(draws), shared
    ):
        name = f"{len(trials):05}"
        place = {"features": encoder, "aggregator": label, "fold": fold, "seed": seed, "draw": draw, "cohort": cohort}
        trial = {"hash": name, "entry": label, "swept": {}, "tuned": {}, "trained": name, "in_table": True} | place
        trials.append(trial | (planned or {}).get(label, {}))
        if (label, fold) in missing:
            continue
        train, test = parts[str(fold)]["train"], everyone if cohort else parts[str(fold)]["test"]
        tested, fitted = [outcomes[i] for i in test], task.fit([outcomes[i] for i in train])
        noise = 0.8 * shared[cohort][test] + 0.6 * rng.normal(size=shared[cohort][test].shape)
        if classes:
            distance = abs(np.arange(len(classes)) - np.array([[outcome.label] for outcome in tested]))
            predictions = torch.tensor(noise - rows[label] * distance).softmax(1)
        else:
            predictions = torch.tensor(noise - rows[label] * np.log([[outcome.time] for outcome in tested]))
        metrics = fitted.metrics(tested, predictions)
        position = list(rows).index(label)
        losses = 0.3 + 0.5 * np.exp(-np.arange(12) / 3) + 0.02 * rng.normal(size=12)
        record = {
            "hash": name,
            "seen": {"patients": [samples[i][1] for i in train], "bags": []},
            "curves": [{"train_loss": loss - 0.01 * i, "val_loss": loss + 0.01 * i} for i, loss in enumerate(losses)],
            "best_epoch": 8,
            "metrics": metrics | ({task.headline: None} if (label, fold) in undefined else {}),
            "tested": len(tested),
            "cluster_sizes": [[6, 2, 0], [0, 2, 6]] if "ptcmil" in label else [],
            "parameters": 1000 * 2**position,
            "seconds": 3.0 + 9 * position,
            "peak_memory": (400 + 20 * position) * 10**6,
            "versions": {"milbench": "0.1.0"},
        }
        names = {"id": [samples[i][0] for i in test], "patient": [cohort + samples[i][1] for i in test]}
        Records(out).write(record, names | fitted.columns(tested, predictions), b"")
    described = {
        "name": "study",
        "task": task.name,
        "classes": list(classes),
        "unit": "slide" if classes else "patient",
        "simulated": True,
        "slides": patients,
        "patients": patients,
        "selection": "validation_loss",
        "summary": [f"{patients} simulated patients"],
        "notes": [],
        "quoted": [],
        "benchmark": {"fewshot": {}} if draws > 1 else {},
        "trials": trials,
        "samples": samples,
        "outcomes": outcomes,
        "folds": parts,
    }
    return Results(out, described | manifest)
