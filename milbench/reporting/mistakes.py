"""The samples that most methods get wrong, which are often mislabelled or badly scanned."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from milbench.reporting.predictions import Array, Predictions
from milbench.reporting.statistics.survival import comparable_pairs, pair_credit
from milbench.reporting.view import View


class Mistake(NamedTuple):
    id: str
    patient: str
    truth: str
    called: str  # the commonest wrong prediction
    methods: int  # that get it wrong in most of their trials
    credit: float  # the mean probability of the true class, or the share of its pairs in the right order


def common_mistakes(view: View) -> list[Mistake]:
    facts: dict[str, tuple[str, str]] = {}
    credits, calls = defaultdict(list), defaultdict(list)
    methods: Counter[str] = Counter()
    for trials in view.trials.values():
        balance: Counter[str] = Counter()
        for _, _, part in trials:
            if not facts.keys() >= set(part.ids):
                facts |= zip(part.ids, zip(part.patients, _truths(part, view.classes), strict=True), strict=True)
            credit, called = _judge_classes(part, view.classes) if view.classes else _judge_risks(part)
            for sample, earned, call in zip(part.ids, credit.tolist(), called, strict=True):
                credits[sample].append(earned)
                calls[sample].append(call)
                balance[sample] += 1 if call else -1
        methods.update((+balance).keys())
    found = [
        Mistake(
            sample, *facts[sample], Counter(filter(None, calls[sample])).most_common()[0][0], n, fmean(credits[sample])
        )
        for sample, n in methods.items()
        if 2 * n > len(view.trials)
    ]
    return sorted(found, key=lambda mistake: (-mistake.methods, mistake.credit, mistake.id))


def _truths(part: Predictions, classes: Sequence[str]) -> list[str]:
    if classes:
        return [classes[label] for label in part.labels]
    return [f"{'event' if e else 'censored'} at {time:.4g}" for e, time in zip(part.labels, part.times, strict=True)]


def _judge_classes(part: Predictions, classes: Sequence[str]) -> tuple[Array, list[str]]:
    """Each sample's credit, and its prediction if that is wrong."""
    pairs = zip(part.outputs.argmax(1).tolist(), part.labels.tolist(), strict=True)
    called = [classes[predicted] * (predicted != label) for predicted, label in pairs]
    return part.outputs[np.arange(len(part.labels)), part.labels], called


def _judge_risks(part: Predictions) -> tuple[Array, list[str]]:
    events, pairs = part.labels == 1, comparable_pairs(part.times, part.labels)
    lost = pairs * (1 - pair_credit(part.outputs, part.labels))
    too_high, too_low, total = lost.sum(0), np.zeros(len(events)), pairs.sum(0)
    too_low[events] = lost.sum(1)
    total[events] += pairs.sum(1)
    credit = 1 - (too_high + too_low) / total.clip(1)
    return credit, np.where(
        credit < 0.5, np.where(too_high > too_low, "too high a risk", "too low a risk"), ""
    ).tolist()
