"""Gated attention pooling, at the sizes that CLAM made usual for slide features."""

from torch import nn

from milbench import Aggregator, Bag, Output, Task, register
from milbench.nn import Dropout, GatedAttention, attention_pool


@register("abmil", paper="Ilse et al., ICML 2018")
class ABMIL(Aggregator):
    def __init__(
        self, in_dim: int, task: Task, embed_dim: int = 512, attention_dim: int = 256, dropout: float = 0.25
    ) -> None:
        super().__init__()
        self.embed = nn.Linear(in_dim, embed_dim)
        self.dropout = Dropout(dropout)
        self.attention = GatedAttention(embed_dim, attention_dim, dropout=dropout)
        self.classifier = nn.Linear(embed_dim, task.out_dim)

    def forward(self, bag: Bag) -> Output:
        patches = self.dropout(self.embed(bag.features).relu_())
        scores = self.attention(patches)
        pooled = attention_pool(scores, patches)[0]
        return Output(self.classifier(pooled), scores=scores[:, 0], embedding=pooled)
