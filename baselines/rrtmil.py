"""Re-embeds the patches with attention within and across regions, then pools them."""

from typing import Literal

from torch import nn

from baselines.region_attention import AcrossRegions, WithinRegions
from milbench import Aggregator, Bag, Output, Recipe, Task, register
from milbench.nn import Dropout, UngatedAttention, attention_pool, require_positive, widen, xavier_normal

# The authors' layer across regions ignores the configured number.
CROSS_REGIONS_PER_SIDE = 8


@register("rrtmil", paper="Tang et al., CVPR 2024")
class RRTMIL(Aggregator):
    def __init__(
        self,
        in_dim: int,
        task: Task,
        width: int = 512,
        heads: int = 8,
        regions_per_side: int | None = None,
        position_kernel: int = 15,
        representatives: int = 3,
        long_shortcut: bool = False,
        attention_dim: int = 128,
        attention_activation: Literal["tanh", "relu"] | None = None,
        dropout: float = 0.25,
    ) -> None:
        super().__init__()
        if regions_per_side is None:
            regions_per_side = 16 if task.time_to_event else 8
        if attention_activation is None:
            attention_activation = "relu" if task.time_to_event else "tanh"
        require_positive(
            width=width,
            heads=heads,
            regions_per_side=regions_per_side,
            position_kernel=position_kernel,
            representatives=representatives,
            attention_dim=attention_dim,
        )
        if width % heads:
            raise ValueError(f"heads must divide the width, and {heads} does not divide {width}")
        if position_kernel % 2 == 0:
            raise ValueError(f"position_kernel must be odd, not {position_kernel}")
        self.long_shortcut = long_shortcut
        self.embed = nn.Linear(in_dim, width)
        self.dropout = Dropout(dropout)
        self.region = WithinRegions(width, heads, regions_per_side, position_kernel)
        self.cross = AcrossRegions(width, heads, CROSS_REGIONS_PER_SIDE, representatives)
        self.norm = nn.LayerNorm(width)
        activation = nn.Tanh() if attention_activation == "tanh" else nn.ReLU()
        self.attention = UngatedAttention(width, attention_dim, activation, bias=False)
        self.classifier = nn.Linear(width, task.out_dim)
        xavier_normal(self)
        # The authors' kernels are a convolution's, whose fan-out counts every tap.
        nn.init.normal_(self.region.position.weight, std=(2 / ((1 + heads) * position_kernel)) ** 0.5)

    def forward(self, bag: Bag) -> Output:
        embedded = self.dropout(self.embed(bag.features).relu_())
        patches = self.cross(self.region(embedded))
        patches = self.norm(patches + embedded if self.long_shortcut else patches)
        scores = self.attention(patches)
        pooled = attention_pool(scores, patches)[0]
        weights = None if self.training else widen(scores[:, 0]).softmax(0)
        return Output(self.classifier(pooled), scores=weights, embedding=pooled)

    def recipe(self, task: Task) -> Recipe:
        return Recipe(schedule="cosine", epochs=30 if task.time_to_event else 200)
