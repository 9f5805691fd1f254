"""PTCMIL in the form that its authors released, with the switches of the paper's ablation."""

from dataclasses import replace
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from milbench import Aggregator, Bag, Output, Recipe, Target, Task, register
from milbench.nn import NystromBlock, full_precision, widen
from ptcmil.clustering import affinities, group
from ptcmil.merging import Merge
from ptcmil.prompts import orthonormal_prompts, overlap

PLAIN_HEADS = 8  # of the release's transformer without clustering


@register("ptcmil", paper="PTCMIL (ubc-tea/PTCMIL)")
class PTCMIL(Aggregator):
    def __init__(
        self,
        in_dim: int,
        task: Task,
        clusters: int = 5,
        alpha: float = 0.1,
        decay: float = 0.9,
        width: int = 384,
        heads: int | None = None,
        landmarks: int = 192,
        dropout: float = 0.1,
        clustering: bool = True,
        merging: bool = True,
        pooling: Literal["both", "prototypes", "class_token"] = "both",
        assignment: Literal["released", "paper"] = "released",
    ) -> None:
        super().__init__()
        if not 1 <= clusters <= width:
            raise ValueError(f"clusters must be from 1 to the width, not {clusters}")
        if alpha < 0 or not 0 <= decay <= 1:
            raise ValueError("alpha must be 0 or more, and decay from 0 to 1")
        if not clustering and pooling == "prototypes":
            raise ValueError("without clustering there are no prototypes to pool")
        self.alpha, self.decay, self.pooling, self.assignment = alpha, decay, pooling, assignment
        if heads is None:
            heads = clusters if clustering else PLAIN_HEADS
        self.embed = nn.Linear(in_dim, width)
        self.class_token = nn.Parameter(torch.randn(width))
        self.prompts = nn.Parameter(orthonormal_prompts(clusters, width)) if clustering else None
        self.global_layer = NystromBlock(width, heads, landmarks, dropout)
        # The layers that an ablation cuts off from the logits are not built.
        merges = clustering and merging and pooling != "class_token"
        self.local_layer = NystromBlock(width, heads, landmarks, dropout) if merges or not clustering else None
        self.merge = Merge(width) if merges else None
        self.class_norm = nn.LayerNorm(width) if pooling != "prototypes" else None
        self.classifier = nn.Linear(width, task.out_dim)
        self._average: Tensor | None = None
        self._keeps_average = True

    def forward(self, bag: Bag) -> Output:
        patches = self.embed(bag.features).relu_()
        if self.prompts is None:
            return self._without_clustering(patches)
        average = self._average if self.training else None
        leading = torch.cat([self.class_token[None], self.prompts if average is None else average])
        attended = self.global_layer(tokens := torch.cat([leading.to(patches.dtype), patches]))
        tokens = tokens + attended
        parts = [1, len(self.prompts), len(patches)]
        class_token, _, patches = tokens.split(parts)

        released = self.assignment == "released"
        with full_precision(tokens):
            _, prompts, projected = (attended if released else tokens).split(parts)
            prompts = normalize(widen(prompts), dim=1)
            affinity = affinities(widen(projected.detach()), prompts, over_patches=released)
            if average is not None:
                prompts = prompts.lerp(average, self.decay)
            regulariser = overlap(prompts)
        if self.training and self._keeps_average:
            self._average = prompts.detach()

        prototypes, scores = self._prototypes(prompts, patches, affinity)
        rows = [] if self.class_norm is None else [self.class_norm(widen(class_token))]
        pooled = torch.cat(rows if self.pooling == "class_token" else [*rows, prototypes]).mean(0)
        return Output(self.classifier(pooled), scores, affinity.softmax(1), pooled, {"regulariser": regulariser})

    def _prototypes(self, prompts: Tensor, patches: Tensor, affinity: Tensor) -> tuple[Tensor, Tensor | None]:
        if self.merge is None or self.local_layer is None:
            return prompts, affinity.amax(1).exp() if self.assignment == "released" else affinity.softmax(1).amax(1)
        clusters = group(affinity)
        tokens = torch.cat([prompts.to(patches.dtype), patches]).index_select(0, clusters.order)
        prototypes, merge_scores = self.merge(tokens + self.local_layer(tokens, clusters.lengths), clusters.members)
        if self.training:
            return prototypes, None
        shares = merge_scores.softmax(1).nan_to_num() * clusters.members.sum(1, keepdim=True)
        scores = shares.new_zeros(len(prompts) + len(patches)).index_copy(0, clusters.order, shares.sum(0))
        return prototypes, scores[len(prompts) :]

    def _without_clustering(self, patches: Tensor) -> Output:
        assert self.local_layer is not None and self.class_norm is not None
        tokens = torch.cat([self.class_token[None].to(patches.dtype), patches])
        tokens = tokens + self.global_layer(tokens)
        attended, attention = self.local_layer.first_token(tokens, with_attention=not self.training)
        pooled = self.class_norm(widen(tokens[0] + attended))
        return Output(self.classifier(pooled), None if attention is None else attention[1:], embedding=pooled)

    def loss(self, output: Output, target: Target) -> dict[str, Tensor]:
        return super().loss(output, target) | {name: self.alpha * term for name, term in output.extras.items()}

    def start_epoch(self, epoch: int, epochs: int) -> None:
        self._average = None

    def recipe(self, task: Task) -> Recipe:
        recipe = Recipe(schedule="cosine", min_lr=5e-6, patience=10, min_share=0.1)
        return replace(recipe, epochs=20, accumulate=32, patience=None) if task.time_to_event else recipe

    def adapt(self, task: Task) -> list[nn.Parameter]:
        # Behind the moving average, the prompts would learn from only each epoch's first bag.
        self._average, self._keeps_average = None, False
        return super().adapt(task) + ([] if self.prompts is None else [self.prompts])
