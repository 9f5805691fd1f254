"""Attention pooling in two tiers: within random pseudo-bags, then over what each of them hands on."""

import math
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from milbench import Aggregator, Bag, Output, Recipe, Target, Task, register
from milbench.nn import GatedAttention, attention_pool, full_precision, require_positive, widen

EVALUATION_SEED = 0


class Tier(nn.Module):
    def __init__(self, width: int, attention_dim: int, out_dim: int) -> None:
        super().__init__()
        self.attention = GatedAttention(width, attention_dim)
        self.classifier = nn.Linear(width, out_dim)


@register("dtfd", paper="Zhang et al., CVPR 2022")
class DTFD(Aggregator):
    def __init__(
        self,
        in_dim: int,
        task: Task,
        embed_dim: int = 512,
        attention_dim: int = 128,
        pseudo_bags: int = 4,
        distill: Literal["AFS", "MaxS", "MaxMinS"] = "AFS",
        keep: int = 1,
    ) -> None:
        super().__init__()
        require_positive(embed_dim=embed_dim, attention_dim=attention_dim, pseudo_bags=pseudo_bags, keep=keep)
        self.pseudo_bags, self.distill, self.keep = pseudo_bags, distill, keep
        self._set_task(task)
        self.embed = nn.Linear(in_dim, embed_dim, bias=False)
        self.tier1 = Tier(embed_dim, attention_dim, task.out_dim)
        self.tier2 = Tier(embed_dim, attention_dim, task.out_dim)

    def forward(self, bag: Bag) -> Output:
        patches = self.embed(bag.features).relu_()
        members = self.deal(len(patches), patches.device)
        # A pseudo-bag is a branch that sees only its members, so no patch has to be moved.
        scores = torch.where(members, widen(self.tier1.attention(patches)), -math.inf)
        pooled = attention_pool(scores, patches)
        # No gradient passes between the tiers: the second one's loss trains it alone.
        if self.distill == "AFS":
            rows = pooled.detach()
            patch_logits = None if self.training else self._patch_logits(patches, scores)
        else:
            patch_logits = self._patch_logits(patches, scores)
            rows = patches.detach().index_select(0, self._extremes(patch_logits, members))
        embedding = attention_pool(self.tier2.attention(rows), rows).squeeze(0)
        output = Output(
            self.tier2.classifier(embedding),
            embedding=embedding,
            extras={"tier1_logits": self.tier1.classifier(pooled)},
        )
        if patch_logits is not None and not self.training:
            output.scores = self.task.evidence(patch_logits, output.logits)
        return output

    def deal(self, patches: int, device: torch.device) -> Tensor:
        """Who belongs to which pseudo-bag [N, pseudo-bags]. Patches left over go to the first ones."""
        if self.training:
            places = torch.randperm(patches, device=device)
        else:
            # Drawn on the CPU, so that every device makes the same prediction.
            generator = torch.Generator().manual_seed(EVALUATION_SEED)
            places = torch.randperm(patches, generator=generator).to(device, non_blocking=True)
        count = min(self.pseudo_bags, patches)
        return (places % count)[:, None] == torch.arange(count, device=device)

    def loss(self, output: Output, target: Target) -> dict[str, Tensor]:
        return {"task": target.loss(output.logits), "tier1": target.loss(output.extras["tier1_logits"])}

    def recipe(self, task: Task) -> Recipe:
        return Recipe(
            lr=1e-4,
            weight_decay=1e-4,
            schedule="step",
            milestones=(0.5,),
            lr_drop=0.2,
            clip=5.0,
            patience=None,
        )

    def clip_groups(self) -> list[list[nn.Parameter]]:
        parts = (self.embed, self.tier1.attention, self.tier1.classifier, self.tier2)
        return [list(part.parameters()) for part in parts]

    def adapt(self, task: Task) -> list[nn.Parameter]:
        self._set_task(task)
        for tier in (self.tier1, self.tier2):
            tier.classifier = nn.Linear(self.embed.out_features, task.out_dim).to(self.embed.weight)
        return [*self.tier1.classifier.parameters(), *self.tier2.classifier.parameters()]

    def _set_task(self, task: Task) -> None:
        self.task = task
        self.needs_class_order = self.distill != "AFS" and not task.time_to_event

    @torch.no_grad()
    def _patch_logits(self, patches: Tensor, scores: Tensor) -> Tensor:
        """What each patch adds to its pseudo-bag's logits."""
        with full_precision(patches):
            return scores.T.softmax(1).sum(0)[:, None] * linear(widen(patches), self.tier1.classifier.weight)

    def _extremes(self, patch_logits: Tensor, members: Tensor) -> Tensor:
        """The indices of each pseudo-bag's highest-ranked patches and, for MaxMinS, of its lowest."""
        if self.task.time_to_event:
            rank = self.task.predict(patch_logits)
        else:
            # Log-odds keep patches apart whose probabilities would round to the same number.
            rank = patch_logits[:, -1:] - patch_logits[:, :-1].logsumexp(1, keepdim=True)
        size, left_over = divmod(len(members), members.shape[1])
        keep = min(self.keep, size + bool(left_over))
        chosen = []
        for order in [rank] if self.distill == "MaxS" else [rank, -rank]:
            best = torch.where(members, order, -math.inf).topk(keep, dim=0).indices
            # Only the first pseudo-bags have a member beyond `size`.
            chosen += [best[:size].flatten(), best[size:, :left_over].flatten()]
        return torch.cat(chosen)
