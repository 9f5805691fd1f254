"""Unordered classes, and ordered grades."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from milbench.core import Outcome, Target, Task


class Classification(Task):
    name = "classification"
    headline = "auc"

    def __init__(self, classes: int | Sequence[str] = 2) -> None:
        """`classes`: their names in order, the negative first, or just how many there are."""
        self.classes = tuple(map(str, range(classes) if isinstance(classes, int) else classes))

    @property
    def out_dim(self) -> int:
        return len(self.classes)

    def target(self, outcome: Outcome) -> Target:
        return Target(self, outcome.label)

    def loss(self, logits: Tensor, target: Target) -> Tensor:
        return -logits.log_softmax(-1)[..., target.label].mean()

    def predict(self, logits: Tensor) -> Tensor:
        return logits.softmax(-1)

    def base_rate(self, outcomes: Sequence[Outcome]) -> list[float]:
        counts = np.bincount([outcome.label for outcome in outcomes], minlength=self.out_dim)
        return (counts / len(outcomes)).tolist()

    def metrics(self, outcomes: Sequence[Outcome], predictions: Tensor) -> dict[str, float]:
        from sklearn.metrics import f1_score, recall_score, roc_auc_score

        labels = np.array([outcome.label for outcome in outcomes])
        probabilities = predictions.numpy()
        predicted = probabilities.argmax(1)
        scores = {"auc": math.nan, "accuracy": float(np.mean(predicted == labels))}
        # A mean over only the classes present would not be comparable with the other folds'.
        if len(np.unique(labels)) < self.out_dim:
            return scores | {"balanced_accuracy": math.nan, "macro_f1": math.nan}
        positives = [1] if self.out_dim == 2 else range(self.out_dim)
        return scores | {
            "auc": float(np.mean([roc_auc_score(labels == k, probabilities[:, k]) for k in positives])),
            "balanced_accuracy": float(recall_score(labels, predicted, average="macro")),
            "macro_f1": float(f1_score(labels, predicted, average="macro")),
        }

    def columns(self, outcomes: Sequence[Outcome], predictions: Tensor) -> dict[str, list[Any]]:
        probabilities = {f"p_{name}": predictions[:, k].tolist() for k, name in enumerate(self.classes)}
        return {"label": [self.classes[outcome.label] for outcome in outcomes], **probabilities}

    def label_names(self) -> Sequence[str]:
        return self.classes

    def state(self) -> dict[str, Any]:
        return {"classes": list(self.classes)}


class Grading(Classification):
    name = "grading"
    headline = "kappa"

    def metrics(self, outcomes: Sequence[Outcome], predictions: Tensor) -> dict[str, float]:
        from sklearn.metrics import cohen_kappa_score

        labels = [outcome.label for outcome in outcomes]
        kappa = math.nan
        if len(set(labels)) > 1:
            # Without the full list, distances would be counted among the grades that happen to occur.
            grades = list(range(self.out_dim))
            kappa = cohen_kappa_score(labels, predictions.argmax(1).numpy(), labels=grades, weights="quadratic")
        return {"kappa": float(kappa), **super().metrics(outcomes, predictions)}
