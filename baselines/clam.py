"""What both forms of CLAM share: gated attention, and a loss on the most and least attended patches."""

import math
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from milbench import Aggregator, Bag, Output, Recipe, Target, Task
from milbench.nn import Dropout, GatedAttention, attention_pool, branch_scores, require_positive, widen

PAPER = "Lu et al., Nature Biomedical Engineering 2021"
ATTENTION_DROPOUT = 0.25
SMOOTH_SVM_RANGE = math.log(1000)


class CLAM(Aggregator):
    def __init__(
        self,
        in_dim: int,
        task: Task,
        embed_dim: int = 512,
        attention_dim: int = 256,
        dropout: float = 0.25,
        instance_loss: Literal["svm", "ce", "none"] = "svm",
        k_sample: int = 8,
        bag_weight: float = 0.7,
        subtyping: bool = False,
    ) -> None:
        super().__init__()
        require_positive(embed_dim=embed_dim, attention_dim=attention_dim, k_sample=k_sample)
        if not 0 < bag_weight <= 1:
            raise ValueError(f"bag_weight must be above 0 and at most 1, not {bag_weight}")
        self.task = task
        self.instance_loss, self.k_sample = instance_loss, k_sample
        self.bag_weight, self.subtyping = bag_weight, subtyping
        self.embed = nn.Linear(in_dim, embed_dim)
        self.dropout = Dropout(dropout)
        self.attention = GatedAttention(
            embed_dim, attention_dim, self.branches(task), ATTENTION_DROPOUT if dropout else 0.0
        )
        self.classifier = nn.Linear(embed_dim, task.out_dim)
        self.instance = self._instance_heads()

    def branches(self, task: Task) -> int:
        """How many attention branches the task needs."""
        raise NotImplementedError

    def read_out(self, pooled: Tensor) -> Tensor:
        """The pooled vectors [branches, embed_dim] to logits."""
        raise NotImplementedError

    def forward(self, bag: Bag) -> Output:
        patches = self.dropout(self.embed(bag.features).relu_())
        scores = self.attention(patches)
        pooled = attention_pool(scores, patches)
        by_class = widen(scores.detach()).expand(-1, self.task.out_dim)
        output = Output(self.read_out(pooled), extras={"patches": patches, "scores": by_class})
        if not self.training:
            output.scores = branch_scores(by_class, output.logits, self.task)
            output.embedding = pooled.flatten()
        return output

    def classify(self, encoded: Tensor) -> Output:
        return Output(self.read_out(encoded.view(-1, self.embed.out_features)))

    def loss(self, output: Output, target: Target) -> dict[str, Tensor]:
        bag_loss = target.loss(output.logits)
        if not self.instance:
            return {"task": bag_loss}
        clustering = self._clustering_loss(output.extras["patches"], output.extras["scores"], target.label)
        return {"task": self.bag_weight * bag_loss, "instance": (1 - self.bag_weight) * clustering}

    def recipe(self, task: Task) -> Recipe:
        return Recipe(balance=not task.time_to_event)

    def adapt(self, task: Task) -> list[nn.Parameter]:
        self.task = task
        trainable = super().adapt(task)
        # Not trainable: with the embedding frozen, these heads cannot change a prediction.
        self.instance = self._instance_heads().to(self.embed.weight)
        old = self.attention.score
        if old.out_features != self.branches(task):
            self.attention.score = nn.Linear(old.in_features, self.branches(task)).to(old.weight)
            trainable += self.attention.score.parameters()
        return trainable

    def _instance_heads(self) -> nn.ModuleList:
        """Separate layers, so that an unused head has no gradient and escapes weight decay."""
        count = 0 if self.instance_loss == "none" or self.task.time_to_event else self.task.out_dim
        return nn.ModuleList(nn.Linear(self.embed.out_features, 2) for _ in range(count))

    def _clustering_loss(self, patches: Tensor, scores: Tensor, label: int) -> Tensor:
        k = min(self.k_sample, len(patches))
        others = [c for c in range(len(self.instance)) if c != label] if self.subtyping else []
        # The first k are the only positives: then come the label's lowest, and the other classes' highest.
        chosen = [scores[:, label].topk(k).indices, scores[:, label].topk(k, largest=False).indices]
        chosen += [scores[:, c].topk(k).indices for c in others]
        rows = patches.index_select(0, torch.cat(chosen)).split([2 * k] + [k] * len(others))
        logits = torch.cat([self.instance[c](own) for c, own in zip([label, *others], rows, strict=True)])
        negative, positive = widen(logits).unbind(1)
        signs = torch.ones_like(positive)
        signs[:k] = -1
        shares = torch.full_like(positive, 1 / (k * len(rows)))
        shares[: 2 * k] /= 2
        return (self._penalty((positive - negative) * signs) * shares).sum()

    def _penalty(self, wrong_lead: Tensor) -> Tensor:
        """The loss of patches whose wrong logit exceeds the right one by `wrong_lead`."""
        if self.instance_loss == "ce":
            return softplus(wrong_lead)
        violation = wrong_lead + 1
        return torch.where(wrong_lead.abs() < SMOOTH_SVM_RANGE, softplus(violation), violation.relu())
