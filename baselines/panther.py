"""A slide as a Gaussian mixture around frozen prototypes. Only the head that reads the mixture is trained."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from baselines.gaussian_mixture import fit_mixture
from baselines.kmeans import kmeans, sample_patches
from milbench import Aggregator, Bag, Output, Recipe, Task, register
from milbench.nn import BranchLinear, Dropout, full_precision, require_positive, widen


@register("panther", paper="Song et al., CVPR 2024")
class PANTHER(Aggregator):
    prototypes: Tensor

    def __init__(
        self,
        in_dim: int,
        task: Task,
        prototypes: int = 16,
        patches_per_prototype: int = 10_000,
        em_steps: int = 1,
        tau: float = 0.001,
        prior_variance: float = 0.1,
        head: Literal["linear", "mlp"] = "linear",
        head_width: int = 128,
        dropout: float = 0.1,
    ) -> None:
        super().__init__()
        require_positive(
            prototypes=prototypes,
            patches_per_prototype=patches_per_prototype,
            em_steps=em_steps,
            tau=tau,
            prior_variance=prior_variance,
            head_width=head_width,
        )
        self.pool_size = prototypes * patches_per_prototype
        self.em_steps, self.tau, self.prior_variance = em_steps, tau, prior_variance
        # Random until `prepare` or a saved state replaces them.
        self.register_buffer("prototypes", 0.1 * torch.randn(prototypes, in_dim))
        width = 2 * in_dim + 1
        self.proto_mlp = BranchLinear(prototypes, width, head_width) if head == "mlp" else None
        self.dropout = Dropout(dropout)
        self.classifier = nn.Linear(prototypes * (head_width if head == "mlp" else width), task.out_dim, bias=False)

    def recipe(self, task: Task) -> Recipe:
        return Recipe(
            optimizer="adamw",
            lr=1e-4,
            weight_decay=1e-5,
            decay_biases=False,
            epochs=50,
            schedule="cosine",
            schedule_unit="update",
            warmup=1 / 50,
            accumulate=64,
            patience=None,
            precision="float32",
        )

    def prepare(self, training_bags: Sequence[Bag]) -> None:
        count, width = self.prototypes.shape
        self.prototypes.copy_(kmeans(sample_patches(training_bags, width, self.pool_size), count))

    def encode(self, bag: Bag) -> Tensor:
        return self._summarise(bag)[0]

    def classify(self, encoded: Tensor) -> Output:
        # The embedding is not centred, so bfloat16 would round away much of what tells slides apart.
        with full_precision(encoded):
            embedding = widen(encoded)
            if self.proto_mlp is not None:
                embedding = self.dropout(self.proto_mlp(self._by_prototype(embedding)).relu()).flatten()
            return Output(self.classifier(embedding), embedding=embedding)

    def forward(self, bag: Bag) -> Output:
        encoded, responsibilities = self._summarise(bag)
        output = self.classify(encoded)
        if not self.training:
            output.assignments = responsibilities.to(encoded.dtype)
            output.scores = output.assignments.amax(1)
        return output

    def _summarise(self, bag: Bag) -> tuple[Tensor, Tensor]:
        """All weights, then all means, then all variances, as one vector; and the responsibilities."""
        mixture, responsibilities = fit_mixture(
            bag.features, self.prototypes, self.em_steps, self.tau, self.prior_variance
        )
        return torch.cat([part.flatten() for part in mixture]).to(self.prototypes.dtype), responsibilities

    def _by_prototype(self, encoded: Tensor) -> Tensor:
        """A row for each prototype: its weight, mean and variance."""
        count, width = self.prototypes.shape
        parts = encoded.split([count, count * width, count * width])
        return torch.cat([part.view(count, -1) for part in parts], 1)
