"""One round of message passing on a nearest-neighbour graph that the patches' own embeddings define."""

from typing import Literal

from torch import Tensor, nn
from torch.nn.functional import leaky_relu_

from baselines.knowledge_graph import neighbour_messages
from milbench import Aggregator, Bag, Output, Recipe, Task, register
from milbench.nn import Dropout, UngatedAttention, attention_pool, full_precision, widen


@register("wikg", paper="Li et al., CVPR 2024")
class WiKG(Aggregator):
    def __init__(
        self,
        in_dim: int,
        task: Task,
        width: int = 512,
        neighbours: int = 6,
        pool: Literal["mean", "attention"] = "mean",
        dropout: float = 0.3,
    ) -> None:
        super().__init__()
        if width < 2:
            raise ValueError(f"width must be 2 or more, not {width}")
        if neighbours < 1:
            raise ValueError(f"neighbours must be 1 or more, not {neighbours}")
        self.neighbours = neighbours
        self.time_to_event = task.time_to_event
        self.embed = nn.Linear(in_dim, width)
        self.head = nn.Linear(width, width)
        self.tail = nn.Linear(width, width)
        self.mix_sum = nn.Linear(width, width)
        self.mix_product = nn.Linear(width, width)
        self.dropout = Dropout(dropout)
        self.attention = UngatedAttention(width, width // 2, nn.LeakyReLU()) if pool == "attention" else None
        self.norm = nn.LayerNorm(width)
        self.classifier = nn.Linear(width, task.out_dim)

    def forward(self, bag: Bag) -> Output:
        nodes = self.dropout(self._pass_messages(bag.features))
        scores = None if self.attention is None else self.attention(nodes)
        pooled = nodes.mean(0) if scores is None else attention_pool(scores, nodes)[0]
        embedding = self.norm(pooled)
        output = Output(self.classifier(embedding), embedding=embedding)
        if not self.training and scores is not None:
            output.scores = widen(scores[:, 0]).softmax(0)
        elif not self.training:
            output.scores = self._shares(widen(nodes), widen(pooled), output.logits)
        return output

    def recipe(self, task: Task) -> Recipe:
        return Recipe(lr=1e-4, epochs=100, patience=None)

    def adapt(self, task: Task) -> list[nn.Parameter]:
        self.time_to_event = task.time_to_event
        return super().adapt(task)

    def _pass_messages(self, features: Tensor) -> Tensor:
        patches = leaky_relu_(self.embed(features))
        patches = patches.lerp(patches.mean(0), 0.5)
        heads = self.head(patches)
        messages = neighbour_messages(heads, self.tail(patches), min(self.neighbours, len(patches)))
        return leaky_relu_(self.mix_sum(heads + messages)) + leaky_relu_(self.mix_product(heads * messages))

    def _shares(self, nodes: Tensor, pooled: Tensor, logits: Tensor) -> Tensor:
        """Each patch's share of the predicted class's lead over the mean logit, or of the mean hazard logit."""
        direction = self.classifier.weight.mean(0)
        if not self.time_to_event:
            direction = self.classifier.weight[logits.argmax(0, keepdim=True)][0] - direction
        direction = direction * self.norm.weight
        deviation = (pooled.var(correction=0) + self.norm.eps).sqrt()
        with full_precision(nodes):
            return nodes @ (direction - direction.mean()) / (len(nodes) * deviation)
