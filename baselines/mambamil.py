"""Mamba layers that scan the patches twice: in stored order, and in strides."""

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, pad, silu, softplus

from baselines.causal_conv import causal_conv
from baselines.selective_scan import selective_scan
from milbench import Aggregator, Bag, Output, Recipe, Task, register
from milbench.nn import (
    Dropout,
    UngatedAttention,
    attention_pool,
    map_blocks,
    recomputed,
    require_positive,
    widen,
    xavier_normal,
)

KERNEL_SIZE = 4
# A longer sequence than this trades time for memory, a block of rows at a time.
WHOLE_UP_TO = 16_384
BLOCK_ROWS = 8192  # with smaller ones, the C heap fragments and the peak is higher


class ScanBranch(nn.Module):
    """Mamba's convolution and state-space model, over one ordering of the rows."""

    def __init__(self, channels: int, states: int, step_rank: int) -> None:
        super().__init__()
        self.selected = [step_rank, states, states]
        self.conv = nn.Conv1d(channels, channels, KERNEL_SIZE, groups=channels)  # only holds the weights
        self.select = nn.Linear(channels, sum(self.selected), bias=False)
        self.step = nn.Linear(step_rank, channels)
        self.log_decay = nn.Parameter(torch.arange(1.0, states + 1).log().repeat(channels, 1))
        self.skip = nn.Parameter(torch.ones(channels))

    def forward(self, rows: Tensor) -> Tensor:
        state = self.log_decay.new_zeros(self.log_decay.T.shape)
        if len(rows) <= WHOLE_UP_TO:
            return self._scan(rows, state)[0]
        outputs = []
        before = rows.new_empty(0, rows.shape[1])
        for block in rows.split(BLOCK_ROWS):
            output, state = recomputed(self._scan, block, state, before)
            outputs.append(output)
            before = block[1 - KERNEL_SIZE :]
        return torch.cat(outputs)

    def _scan(self, rows: Tensor, state: Tensor, before: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Goes on from `state` and the last rows `before` these. Gives the outputs and the new state."""
        weights = self.conv.weight.squeeze(1), self.conv.get_parameter("bias")
        if before is None:
            inputs = silu(causal_conv(rows, *weights))
        else:
            inputs = silu(causal_conv(torch.cat([before, rows]), *weights)[len(before) :])
        low_rank_steps, write, read = self.select(inputs).split(self.selected, 1)
        steps = softplus(widen(self.step(low_rank_steps)))
        outputs, state = selective_scan(steps * inputs, steps, -self.log_decay.exp().T, write, read, state)
        return outputs.addcmul_(inputs, self.skip).to(rows.dtype), state


class ReorderingMamba(nn.Module):
    """The authors' SR-Mamba after a LayerNorm. The caller adds the residual."""

    def __init__(self, width: int, states: int, rate: int) -> None:
        super().__init__()
        self.rate = rate
        channels, step_rank = 2 * width, -(-width // 16)
        self.norm = nn.LayerNorm(width)
        self.in_proj = nn.Linear(width, 2 * channels, bias=False)
        self.plain = ScanBranch(channels, states, step_rank)
        self.reordered = ScanBranch(channels, states, step_rank)
        self.out_proj = nn.Linear(channels, width, bias=False)

    def forward(self, patches: Tensor) -> Tensor:
        rows, gates = self.in_proj(self.norm(patches)).chunk(2, 1)
        # As in the authors' code, the zero rows end up inside the sequence, and move the state.
        padding = -len(rows) % self.rate
        strided = _transposed(pad(rows, (0, 0, 0, padding)), self.rate)
        scanned = _transposed(self.reordered(strided), len(strided) // self.rate)[: len(rows)]
        scanned = scanned + self.plain(rows)
        return map_blocks(self._gate, scanned, gates, rows=BLOCK_ROWS, whole_up_to=WHOLE_UP_TO)

    def _gate(self, scanned: Tensor, gates: Tensor) -> Tensor:
        return self.out_proj(scanned * silu(gates))


def _transposed(rows: Tensor, stride: int) -> Tensor:
    """Rows 0, stride, 2 stride, ..., then 1, stride + 1, and so on."""
    return rows.unflatten(0, (-1, stride)).transpose(0, 1).flatten(0, 1)


@register("mambamil", paper="Yang et al., MICCAI 2024")
class MambaMIL(Aggregator):
    def __init__(
        self,
        in_dim: int,
        task: Task,
        width: int = 512,
        layers: int = 2,
        states: int = 16,
        rate: int = 5,
        attention_dim: int = 128,
        dropout: float | None = None,
    ) -> None:
        super().__init__()
        require_positive(width=width, layers=layers, states=states, rate=rate, attention_dim=attention_dim)
        if dropout is None:
            dropout = 0.25 if task.time_to_event else 0.0
        self.embed = nn.Linear(in_dim, width)
        self.dropout = Dropout(dropout)
        self.layers = nn.ModuleList(ReorderingMamba(width, states, rate) for _ in range(layers))
        self.norm = nn.LayerNorm(width)
        self.attention = UngatedAttention(width, attention_dim, nn.Tanh())
        self.classifier = nn.Linear(width, task.out_dim)
        # This takes in `step`, so the authors' steps start near ln 2, far above Mamba's usual ones.
        xavier_normal(self)

    def forward(self, bag: Bag) -> Output:
        patches = self.dropout(gelu(self.embed(bag.features)))
        for layer in self.layers:
            patches = patches + layer(patches)
        patches = self.norm(patches)
        scores = self.attention(patches)
        pooled = attention_pool(scores, patches)[0]
        weights = None if self.training else widen(scores[:, 0]).softmax(0)
        return Output(self.classifier(pooled), scores=weights, embedding=pooled)

    def recipe(self, task: Task) -> Recipe:
        return Recipe(balance=True, accumulate=32 if task.time_to_event else 1)
