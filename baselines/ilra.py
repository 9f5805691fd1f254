"""ILRA: patches exchange information only through a few latent vectors."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, silu

from milbench import Aggregator, Bag, Output, Recipe, Task, register
from milbench.nn import attend, attend_few, full_precision, require_positive


class Unit(nn.Module):
    """One set of rows attends to another. As in the authors' code, both are projected twice."""

    def __init__(
        self, query_dim: int, key_dim: int, width: int, heads: int, layer_norm: bool, gated: bool = True
    ) -> None:
        super().__init__()
        self.heads = heads
        self.q = nn.Linear(query_dim, width)
        self.k = nn.Linear(key_dim, width)
        self.v = nn.Linear(key_dim, width)
        self.attn_in = nn.Linear(width, 3 * width)
        self.attn_out = nn.Linear(width, width)
        self.norm1 = nn.LayerNorm(width) if layer_norm else nn.Identity()
        self.ff = nn.Linear(width, width)
        self.norm2 = nn.LayerNorm(width) if layer_norm else nn.Identity()
        self.gate = nn.Linear(query_dim, width) if gated else None
        for layer in (self.q, self.k, self.v, self.attn_out, self.ff, self.gate):
            if layer is not None:
                nn.init.xavier_normal_(layer.weight)
        nn.init.xavier_uniform_(self.attn_in.weight)
        nn.init.zeros_(self.attn_in.bias)
        nn.init.zeros_(self.attn_out.bias)

    def _finish(self, asking: Tensor, attended: Tensor) -> Tensor:
        rows = self.norm1(attended)
        rows = self.norm2(rows + self.ff(rows).relu_())
        return rows if self.gate is None else rows * silu(self.gate(asking))


class Gather(Unit):
    """Latents attend to the patches. Also gives the attention [heads, latents, N]."""

    def forward(self, latents: Tensor, patches: Tensor) -> tuple[Tensor, Tensor]:
        to_query, to_key, to_value = self.attn_in.weight.chunk(3)
        query_bias, _, value_bias = self.attn_in.bias.chunk(3)
        with full_precision(latents):
            residual = self.q(latents)
            queries = linear(residual, to_query, query_bias)
        mixed, attention = attend_few(
            queries, patches, self.heads, to_key, to_value, value_bias, first_maps=(self.k, self.v)
        )
        with full_precision(latents):
            return self._finish(latents, residual + self.attn_out(mixed)), attention


class Scatter(Unit):
    """Patches attend to the latents."""

    def forward(self, patches: Tensor, latents: Tensor) -> Tensor:
        to_query, to_key, to_value = self.attn_in.weight.chunk(3)
        query_bias, key_bias, value_bias = self.attn_in.bias.chunk(3)
        residual = self.q(patches)
        if len(latents) == 1:
            # A softmax over one key is 1, so every patch receives the same row.
            with full_precision(latents):
                received = self.attn_out(linear(self.v(latents), to_value, value_bias))
        else:
            queries = self._by_head(linear(residual, to_query, query_bias))
            keys = self._by_head(linear(self.k(latents), to_key, key_bias))
            values = self._by_head(linear(self.v(latents), to_value, value_bias))
            mixed = attend(queries, keys * keys.shape[-1] ** -0.5, values)
            received = self.attn_out(mixed.transpose(0, 1).flatten(1))
        return self._finish(patches, residual + received.to(residual.dtype))

    def _by_head(self, rows: Tensor) -> Tensor:
        return rows.view(len(rows), self.heads, -1).transpose(0, 1)


class Block(nn.Module):
    def __init__(self, in_dim: int, width: int, heads: int, rank: int, layer_norm: bool) -> None:
        super().__init__()
        self.latent = _latents(rank, width)
        self.gather = Gather(width, in_dim, width, heads, layer_norm)
        self.scatter = Scatter(in_dim, width, width, heads, layer_norm)

    def forward(self, patches: Tensor) -> Tensor:
        return self.scatter(patches, self.gather(self.latent, patches)[0])


@register("ilra", paper="Xiang and Zhang, ICLR 2023")
class ILRA(Aggregator):
    def __init__(
        self,
        in_dim: int,
        task: Task,
        width: int = 256,
        heads: int = 8,
        blocks: int = 2,
        rank: int = 1,
        layer_norm: bool = True,
    ) -> None:
        super().__init__()
        require_positive(width=width, heads=heads, blocks=blocks, rank=rank)
        if width % heads:
            raise ValueError(f"heads must divide the width of {width}, and {heads} does not")
        self.blocks = nn.Sequential(
            *(Block(width if index else in_dim, width, heads, rank, layer_norm) for index in range(blocks))
        )
        self.pool_query = _latents(1, width)
        self.pool = Gather(width, width, width, heads, layer_norm, gated=False)
        self.classifier = nn.Linear(width, task.out_dim)
        nn.init.xavier_normal_(self.classifier.weight)

    def forward(self, bag: Bag) -> Output:
        pooled, attention = self.pool(self.pool_query, self.blocks(bag.features))
        scores = None if self.training else attention.mean(0)[0]
        return Output(self.classifier(pooled[0]), scores, embedding=pooled[0])

    def recipe(self, task: Task) -> Recipe:
        return Recipe(lr=1e-4, weight_decay=0.0, epochs=100, schedule="cosine", patience=None)


def _latents(count: int, width: int) -> nn.Parameter:
    # The authors' leading batch axis decides the fans, and so the range.
    return nn.Parameter(nn.init.xavier_uniform_(torch.empty(1, count, width))[0].clone())
