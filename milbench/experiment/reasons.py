"""Says why trials are trained again."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from milbench.errors import count
from milbench.experiment.plan import Trial
from milbench.experiment.records import Records

DIGESTS = {
    "parent": "the trained model",
    "inputs": "a wrapped aggregator or a file that a setting names",
    "split": "the split",
    "labels": "the labels",
    "features": "the features",
    "code.aggregator": "the code of the aggregator or its layers",
    "code.task": "the code of the tasks",
    "code.trainer": "the code of the trainer",
}


def retraining_reasons(missing: Sequence[Trial], records: Records) -> list[str]:
    earlier: dict[tuple[Any, ...], list[dict[str, Any]]] = defaultdict(list)
    for record in records:
        identity = record["identity"]
        earlier[record["encoder"], record["title"], identity["fold"], identity["seed"], identity.get("draw")].append(
            _flat(identity)
        )
    reasons: Counter[tuple[str, str]] = Counter()
    for trial in missing:
        if records.exists(trial.hash):
            reasons[trial.title, "the record is damaged"] += 1
        elif candidates := earlier.get(
            (trial.planned["features"], trial.title, *map(trial.identity.get, ("fold", "seed", "draw")))
        ):
            now = _flat(json.loads(json.dumps(trial.identity, default=repr)))
            changes = min((_changes(before, now) for before in candidates), key=len)
            reasons[trial.title, f"{', '.join(changes)} changed"] += 1
    return [f"Retraining {count(n, 'trial')} of {label}: {reason}." for (label, reason), n in reasons.items()]


def _flat(identity: dict[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in identity.items():
        flat |= {f"{key}.{inner}": item for inner, item in value.items()} if isinstance(value, dict) else {key: value}
    return flat


def _changes(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    changed = [key for key in before | now if before.get(key) != now.get(key)]
    return [DIGESTS.get(key) or f"{key} ({before.get(key)} to {now.get(key)})" for key in changed]
