"""Several attention branches, pushed apart, with some of the most attended patches hidden in training."""

import math

import torch
from torch import Tensor, nn

from milbench import Aggregator, Bag, Output, Recipe, Target, Task, register
from milbench.nn import BranchLinear, GatedAttention, attention_pool, require_positive, widen


@register("acmil", paper="Zhang et al., ECCV 2024")
class ACMIL(Aggregator):
    def __init__(
        self,
        in_dim: int,
        task: Task,
        embed_dim: int | None = None,
        attention_dim: int = 128,
        branches: int = 5,
        mask_top: int = 10,
        mask_fraction: float = 0.6,
    ) -> None:
        super().__init__()
        if embed_dim is None:
            # This gives the width that the authors chose for each of their encoders.
            embed_dim = 128 if in_dim <= 384 else in_dim // 2
        require_positive(embed_dim=embed_dim, attention_dim=attention_dim, branches=branches)
        if mask_top < 0:
            raise ValueError(f"mask_top must be 0 or more, not {mask_top}")
        if not 0 <= mask_fraction < 1:
            raise ValueError(f"mask_fraction must be at least 0 and below 1, not {mask_fraction}")
        self.branches, self.mask_top, self.mask_fraction = branches, mask_top, mask_fraction
        self.embed = nn.Linear(in_dim, embed_dim, bias=False)
        self.attention = GatedAttention(embed_dim, attention_dim, branches)
        self.branch_classifiers = BranchLinear(branches, embed_dim, task.out_dim)
        self.classifier = nn.Linear(embed_dim, task.out_dim)

    def forward(self, bag: Bag) -> Output:
        patches = self.embed(bag.features).relu_()
        scores = widen(self.attention(patches))
        if self.training:
            scores = self._mask(scores)
        pooled = attention_pool(scores, patches)
        weights = scores.T.softmax(1)
        embedding = pooled.mean(0)
        return Output(
            self.classifier(embedding),
            scores=None if self.training else weights.mean(0),
            embedding=embedding,
            extras={"pooled": pooled, "weights": weights},
        )

    def loss(self, output: Output, target: Target) -> dict[str, Tensor]:
        terms = {"task": target.loss(output.logits)}
        if self.branches == 1:
            return terms
        weights = output.extras["weights"]
        # The squared length of a sum of unit vectors is their number plus every ordered pair's cosine.
        cosines = (weights / weights.norm(dim=1, keepdim=True)).sum(0).square().sum() - self.branches
        return terms | {
            "branch": target.loss(self.branch_classifiers(output.extras["pooled"])),
            "similarity": cosines / (self.branches * (self.branches - 1)),
        }

    def recipe(self, task: Task) -> Recipe:
        return Recipe(optimizer="adamw", lr=1e-4, epochs=50, schedule="cosine", schedule_unit="update", patience=None)

    def adapt(self, task: Task) -> list[nn.Parameter]:
        fresh = BranchLinear(self.branches, self.embed.out_features, task.out_dim)
        self.branch_classifiers = fresh.to(self.embed.weight)
        return [*super().adapt(task), *fresh.parameters()]

    def _mask(self, scores: Tensor) -> Tensor:
        """Each branch hides its own random share of its highest-scoring patches."""
        candidates = min(self.mask_top, len(scores))
        hidden = int(candidates * self.mask_fraction)
        if hidden == 0:
            return scores
        highest = scores.detach().topk(candidates, dim=0).indices
        drawn = torch.rand(candidates, self.branches, device=scores.device).argsort(0)[:hidden]
        return scores.scatter(0, highest.gather(0, drawn), -math.inf)
