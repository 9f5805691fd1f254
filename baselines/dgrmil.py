"""DGR-MIL: a token that summarises a few diverse global vectors attends to the patches."""

from collections import OrderedDict

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, softplus

from milbench import Aggregator, Bag, Output, Recipe, Target, Task, register
from milbench.nn import Dropout, NystromBlock, attend_few, full_precision, widen

CENTRE_MOMENTUM = 0.4
TRIPLET_MARGIN = 1.0
GRAM_JITTER = 1e-10


class Embedding(nn.Module):
    def __init__(self, in_dim: int, width: int, dropout: float) -> None:
        super().__init__()
        self.fc1 = nn.Linear(in_dim, width)
        self.fc2 = nn.Linear(width, width)
        self.row_dropout = nn.Dropout1d(dropout)

    def forward(self, rows: Tensor, drop: bool) -> Tensor:
        for layer in (self.fc1, self.fc2):
            # The ReLU commutes with dropout; coming last, it shares its saved output with the next layer.
            rows = (self.row_dropout(layer(rows)) if drop else layer(rows)).relu()
        return rows


class Encoder(nn.Module):
    def __init__(self, width: int, heads: int, landmarks: int, dropout: float) -> None:
        super().__init__()
        self.attention = NystromBlock(width, heads, landmarks, dropout=0.0)
        self.row_dropout = nn.Dropout1d(dropout)
        self.norm_out = nn.LayerNorm(width)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.norm_out(tokens + self.row_dropout(self.attention(tokens)))


class CrossAttention(nn.Module):
    """From one token [1, width] to the patches. Also gives the attention [heads, 1, N] before dropout."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.q = nn.Linear(width, width)
        self.k = nn.Linear(width, width)
        self.v = nn.Linear(width, width)
        self.out = nn.Linear(width, width)
        self.dropout = Dropout(dropout)
        for layer in (self.q, self.k, self.v):
            nn.init.xavier_uniform_(layer.weight, gain=2**-0.5)
        nn.init.xavier_uniform_(self.out.weight)
        nn.init.zeros_(self.out.bias)

    def forward(self, token: Tensor, patches: Tensor) -> tuple[Tensor, Tensor]:
        mixed, attention = attend_few(
            self.q(token),
            patches,
            self.heads,
            self.k.weight,
            self.v.weight,
            self.v.bias,
            dropout=self.dropout,
        )
        return self.out(mixed), attention


def triplet_loss(vectors: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
    """Asks each vector to be nearer the positive centre than the negative one, by cosine."""
    direction = normalize(positive, dim=0) - normalize(negative, dim=0)
    return (TRIPLET_MARGIN - normalize(vectors) @ direction).relu().mean()


def diversity_loss(vectors: Tensor) -> Tensor:
    """Minus the log-determinant of the cosines between the vectors: 0 when they are orthogonal."""
    # In float32 the jitter would vanish beside the unit diagonal.
    unit = normalize(vectors.double())
    gram = torch.addmm(torch.eye(len(unit), dtype=unit.dtype, device=unit.device), unit, unit.T, beta=GRAM_JITTER)
    return -torch.linalg.slogdet(gram).logabsdet.to(vectors.dtype)


@register("dgrmil", paper="Zhu et al., ECCV 2024")
class DGRMIL(Aggregator):
    negative_centre: Tensor
    positive_centre: Tensor

    def __init__(
        self,
        in_dim: int,
        task: Task,
        global_vectors: int = 5,
        width: int = 512,
        heads: int = 8,
        landmarks: int = 256,
        patch_dropout: float = 0.1,
        attention_dropout: float = 0.4,
        shuffle: bool = True,
        resample: float = 0.1,
        triplet_weight: float = 0.1,
        diversity_weight: float = 0.1,
        auxiliary_after: float = 0.045,
    ) -> None:
        super().__init__()
        if not 1 <= global_vectors <= width:
            raise ValueError(f"global_vectors must be from 1 to the width of {width}, not {global_vectors}")
        if heads < 1 or width % heads:
            raise ValueError(f"heads must divide the width of {width}, and {heads} does not")
        for name, value, most in (
            ("patch_dropout", patch_dropout, 0.99),
            ("attention_dropout", attention_dropout, 0.99),
            ("resample", resample, 0.5),
            ("auxiliary_after", auxiliary_after, 1),
        ):
            if not 0 <= value <= most:
                raise ValueError(f"{name} must be from 0 to {most}, not {value}")
        if triplet_weight < 0 or diversity_weight < 0:
            raise ValueError("triplet_weight and diversity_weight must be 0 or more")
        self.shuffle, self.resample, self.auxiliary_after = shuffle, resample, auxiliary_after
        self.triplet_weight, self.diversity_weight = triplet_weight, diversity_weight
        self.needs_class_order = self._singles_out_class_0(task)
        self._with_auxiliary = True

        self.embed = Embedding(in_dim, width, patch_dropout)
        self.global_vectors = nn.Parameter(torch.randn(global_vectors, in_dim))
        self.token = nn.Parameter(torch.randn(1, width))
        self.patch_encoder = Encoder(width, heads, landmarks, attention_dropout)
        self.global_encoder = Encoder(width, heads, landmarks, attention_dropout)
        self.cross = CrossAttention(width, heads, attention_dropout)
        self.head = nn.Sequential(OrderedDict(fc=nn.Linear(width, width), norm=nn.LayerNorm(width)))
        self.classifier = nn.Linear(width, task.out_dim)
        self.register_buffer("negative_centre", torch.randn(width))
        self.register_buffer("positive_centre", torch.randn(width))

    def forward(self, bag: Bag) -> Output:
        order = self._order(len(bag.features), bag.features.device)
        patches = self.embed(bag.features.index_select(0, order), drop=True)
        # The determinant of these vectors is too sensitive for bfloat16.
        with full_precision(patches):
            vectors = self.embed(self.global_vectors, drop=False)
            token = self.global_encoder(torch.cat([self.token, vectors]))[:1]
        mixed, attention = self.cross(token, self.patch_encoder(patches))
        with full_precision(patches):
            pooled = self.head(widen(mixed))[0]
        output = Output(self.classifier(pooled), embedding=pooled, extras={"global_vectors": vectors})
        if self.training:
            output.extras["mean_patch"] = patches.detach().mean(0, dtype=vectors.dtype)
        else:
            output.scores = attention.new_empty(len(order)).index_copy(0, order, attention.mean(0)[0])
        return output

    def _order(self, count: int, device: torch.device) -> Tensor:
        """The patches that the network sees. In evaluation: all, in an order that only `count` decides."""
        if not self.training:
            generator = torch.Generator().manual_seed(0)
            # Drawn on the CPU, so that every device predicts alike.
            order = torch.randperm(count, generator=generator) if self.shuffle else torch.arange(count)
            return order.to(device, non_blocking=True)
        copies = int(count * self.resample)
        kept = torch.randperm(count, device=device)[: int(count * (1 - self.resample)) if copies else count]
        if not self.shuffle:
            kept = kept.sort().values
        return torch.cat([kept, kept[torch.randperm(len(kept), device=device)[:copies]]])

    def loss(self, output: Output, target: Target) -> dict[str, Tensor]:
        if target.task.time_to_event:
            positive, terms = target.event, super().loss(output, target)
        else:
            # Binary cross-entropy against the one-hot label, without building it.
            logits = widen(output.logits)
            bce = (softplus(logits).sum() - logits[target.label]) / len(logits)
            positive, terms = target.label > 0, {"bce": bce}
        if self.training:
            centre = self.positive_centre if positive else self.negative_centre
            centre.lerp_(output.extras["mean_patch"], 1 - CENTRE_MOMENTUM)
        if self._with_auxiliary:
            vectors = output.extras["global_vectors"]
            with full_precision(vectors):
                triplet = triplet_loss(vectors, self.positive_centre, self.negative_centre)
                terms["triplet"] = self.triplet_weight * triplet
                terms["diversity"] = self.diversity_weight * diversity_loss(vectors)
        return terms

    def start_epoch(self, epoch: int, epochs: int) -> None:
        self._with_auxiliary = epoch >= round(self.auxiliary_after * epochs)

    def recipe(self, task: Task) -> Recipe:
        return Recipe(
            optimizer="sgd",
            lr=5e-4,
            weight_decay=1e-4,
            schedule="cosine",
            warmup=0.05,
            min_lr=1e-5,
            patience=None,
        )

    def adapt(self, task: Task) -> list[nn.Parameter]:
        self.needs_class_order = self._singles_out_class_0(task)
        self.negative_centre.normal_()
        self.positive_centre.normal_()
        return [*super().adapt(task), self.global_vectors, self.token]

    def _singles_out_class_0(self, task: Task) -> bool:
        return self.triplet_weight > 0 and not task.time_to_event
