"""TransMIL: two Nyström attention layers, with a convolution over a square of patches between them."""

import math

import torch
from torch import nn

from baselines.ppeg import PPEG
from milbench import Aggregator, Bag, Output, Recipe, Task, register
from milbench.nn import NystromBlock, widen


@register("transmil", paper="Shao et al., NeurIPS 2021")
class TransMIL(Aggregator):
    def __init__(
        self,
        in_dim: int,
        task: Task,
        width: int = 512,
        heads: int = 8,
        landmarks: int | None = None,
        dropout: float = 0.1,
    ) -> None:
        super().__init__()
        if width < 2:
            raise ValueError(f"width must be 2 or more, not {width}")
        if landmarks is None:
            landmarks = width // 2
        self.embed = nn.Linear(in_dim, width)
        self.class_token = nn.Parameter(torch.randn(width))
        self.layer1 = NystromBlock(width, heads, landmarks, dropout)
        self.position = PPEG(width)
        self.layer2 = NystromBlock(width, heads, landmarks, dropout)
        self.norm = nn.LayerNorm(width)
        self.classifier = nn.Linear(width, task.out_dim)

    def forward(self, bag: Bag) -> Output:
        patches = self.embed(bag.features).relu_()
        count = len(patches)
        side = math.isqrt(count - 1) + 1
        tokens = torch.cat([self.class_token[None].to(patches.dtype), patches, patches[: side**2 - count]])
        class_token, square = (tokens + self.layer1(tokens)).split([1, side**2])
        tokens = torch.cat([class_token, self.position(square, side)])
        attended, attention = self.layer2.first_token(tokens, with_attention=not self.training)
        pooled = self.norm(widen(class_token[0]) + attended)
        scores = None if attention is None else attention[1 : count + 1]
        return Output(self.classifier(pooled), scores, embedding=pooled)

    def recipe(self, task: Task) -> Recipe:
        return Recipe(optimizer="lookahead_radam", decay_biases=False, accumulate=2, patience=10, min_share=0.0)
