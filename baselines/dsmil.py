"""Two streams: each class's highest-scoring patch, and attention by likeness to that patch."""

from collections import OrderedDict
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from milbench import Aggregator, Bag, Output, Recipe, Target, Task, register
from milbench.nn import branch_scores, full_precision, widen


@register("dsmil", paper="Li et al., CVPR 2021")
class DSMIL(Aggregator):
    def __init__(
        self,
        in_dim: int,
        task: Task,
        query_dim: int = 128,
        form: Literal["current", "2021"] = "current",
        objective: Literal["two_bce", "averaged_ce"] = "two_bce",
    ) -> None:
        super().__init__()
        if query_dim < 1:
            raise ValueError(f"query_dim must be 1 or more, not {query_dim}")
        self.task, self.form, self.objective = task, form, objective
        self.scale = query_dim**-0.5
        self.instance = self._linear(in_dim, task.out_dim)
        self.query: nn.Module
        self.value: nn.Module
        if form == "2021":
            self.query, self.value = self._linear(in_dim, query_dim), self._linear(in_dim, in_dim)
        else:
            hidden, out = self._linear(in_dim, query_dim), self._linear(query_dim, query_dim)
            layers = OrderedDict(hidden=hidden, relu=nn.ReLU(inplace=True), out=out, tanh=nn.Tanh())
            self.query, self.value = nn.Sequential(layers), nn.Identity()
        self.classifier = self._linear(task.out_dim * in_dim, task.out_dim)

    def forward(self, bag: Bag) -> Output:
        queries = None if self.form == "2021" else self.query(bag.features)
        # What remains is cheap, and in bfloat16 many patches would tie for the highest logit.
        with full_precision(bag.features):
            patches = widen(bag.features)
            # Only the critical patches' logits get a gradient, so only theirs are recorded.
            with torch.no_grad():
                critical = self.instance(patches).max(0).indices
            max_logits = self.instance(patches.index_select(0, critical)).diagonal()
            weights = self._affinities(patches, queries, critical).softmax(1)
            # The weights sum to one, so a linear `value` may come after the pooling.
            embedding = self.value(weights @ patches).flatten()
            logits = self.classifier(embedding)
        if self._averages_streams():
            logits = (logits + max_logits) / 2
        scores = None if self.training else branch_scores(weights.T, logits, self.task)
        return Output(logits, scores=scores, embedding=embedding, extras={"max_logits": max_logits})

    def loss(self, output: Output, target: Target) -> dict[str, Tensor]:
        if self._averages_streams():
            return super().loss(output, target)
        one_hot = torch.zeros_like(output.logits)
        one_hot[target.label].fill_(1)
        streams = {"bag": output.logits, "max_instance": output.extras["max_logits"]}
        return {name: binary_cross_entropy_with_logits(logits, one_hot) / 2 for name, logits in streams.items()}

    def recipe(self, task: Task) -> Recipe:
        return Recipe(
            lr=1e-4,
            weight_decay=1e-3,
            betas=(0.5, 0.9),
            epochs=50,
            schedule="cosine",
            min_lr=5e-6,
            patience=10,
            min_share=0.0,
        )

    def adapt(self, task: Task) -> list[nn.Parameter]:
        self.task = task
        old = self.instance
        self.instance = self._linear(old.in_features, task.out_dim).to(old.weight)
        self.classifier = self._linear(task.out_dim * old.in_features, task.out_dim).to(old.weight)
        return [*self.instance.parameters(), *self.classifier.parameters()]

    def _averages_streams(self) -> bool:
        return self.objective == "averaged_ce" or self.task.time_to_event

    def _affinities(self, patches: Tensor, queries: Tensor | None, critical: Tensor) -> Tensor:
        """Every patch's query times each critical patch's [out_dim, N], up to a constant in each row."""
        if queries is None:
            # A linear query folds into the critical ones, and its bias cancels in the softmax.
            keys = patches
            asking = self.query(patches.index_select(0, critical)) @ self.query.weight
        else:
            keys = widen(queries)
            asking = keys.index_select(0, critical)
        return (asking * self.scale) @ keys.T

    def _linear(self, in_dim: int, out_dim: int) -> nn.Linear:
        layer = nn.Linear(in_dim, out_dim)
        if self.form == "current":
            nn.init.orthogonal_(layer.weight)
            nn.init.zeros_(layer.bias)
        return layer
