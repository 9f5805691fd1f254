"""WiKG's graph: each head's nearest tails, and the knowledge-aware attention over them."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import pad

from milbench.nn import full_precision, widen

SEARCH_ROWS = 1024
# On a CPU a block's edges should stay in the cache; elsewhere they should be worth launching a kernel for.
CPU_ROWS = 128
DEVICE_ROWS = 8192


def neighbour_messages(heads: Tensor, tails: Tensor, count: int) -> Tensor:
    """For each head, a weighted mean of the `count` tails that have the largest product with it.

    In full precision: in bfloat16 the products would tie, and the weights' logits are too large to round.
    """
    heads, tails = widen(heads), widen(tails)
    with full_precision(heads):
        return _Messages.apply(heads, tails, _nearest(heads, tails, count))


@torch.no_grad()
def _nearest(heads: Tensor, tails: Tensor, count: int) -> Tensor:
    # On a CPU, each new shape of product compiles a kernel.
    padded = pad(tails, (0, 0, 0, -len(tails) % (64 if len(tails) < SEARCH_ROWS else 256)))
    products = ((block @ padded.T)[:, : len(tails)] for block in heads.split(SEARCH_ROWS))
    return torch.cat([block.topk(count, sorted=False).indices for block in products])


class _Edges:
    """The edges of a block of heads [n, 1, width]. What is one number per edge has the shape [n, 1, count]."""

    def __init__(self, heads: Tensor, tails: Tensor, neighbours: Tensor) -> None:
        self.tails = tails.index_select(0, neighbours.flatten()).view(len(heads), -1, tails.shape[1])
        self.scale = tails.shape[1] ** -0.5
        self.closeness = torch.bmm(heads, self.tails.mT).mul_(self.scale).softmax(-1)
        # The gate is tanh(head + edge vector), as 2 sigmoid(2 x) - 1, which a CPU computes several times faster.
        doubled = (self.tails * (2 * self.closeness.mT)).addcmul_(heads, 4 - 2 * self.closeness.mT)
        self.gates = doubled.sigmoid_().mul_(2).sub_(1)
        self.tail_sums, self.gate_sums = self.tails.sum(-1)[:, None], self.gates.sum(-1)[:, None]
        # A product of two sums, as in the authors' code, and not an inner product.
        self.weights = (self.tail_sums * self.gate_sums).softmax(-1)


def _blocks(*tensors: Tensor) -> Iterator[tuple[Tensor, ...]]:
    rows = CPU_ROWS if tensors[0].is_cpu else DEVICE_ROWS
    return zip(*(tensor[:, None].split(rows) for tensor in tensors), strict=True)


def _through_softmax(softmax: Tensor, gradient: Tensor) -> Tensor:
    return softmax * (gradient - (softmax * gradient).sum(-1, keepdim=True))


class _Messages(torch.autograd.Function):
    """Stores nothing per edge and channel: the backward pass builds each block's edges again."""

    @staticmethod
    def forward(ctx: Any, all_heads: Tensor, tails: Tensor, all_neighbours: Tensor) -> Tensor:
        ctx.save_for_backward(all_heads, tails, all_neighbours)
        all_messages = all_heads.new_empty(all_heads.shape)
        for heads, neighbours, messages in _blocks(all_heads, all_neighbours, all_messages):
            edges = _Edges(heads, tails, neighbours)
            torch.bmm(edges.weights, edges.tails, out=messages)
        return all_messages

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, all_d_messages: Tensor) -> tuple[Tensor, Tensor, None]:
        all_heads, tails, all_neighbours = ctx.saved_tensors
        all_d_heads, d_tails = all_heads.new_empty(all_heads.shape), torch.zeros_like(tails)
        blocks = _blocks(all_heads, all_neighbours, all_d_messages.contiguous(), all_d_heads)
        with full_precision(tails):
            for heads, neighbours, d_messages, d_heads in blocks:
                edges = _Edges(heads, tails, neighbours)
                d_logits = _through_softmax(edges.weights, torch.bmm(d_messages, edges.tails.mT))
                d_gate_sums = (d_logits * edges.tail_sums).mT
                # At the gate's input, which is (2 - closeness) head + closeness tail.
                d_inputs = torch.addcmul(d_gate_sums, edges.gates.square_(), d_gate_sums, value=-1)
                d_closeness = (edges.tails - heads).mul_(d_inputs).sum(-1)[:, None]
                d_products = _through_softmax(edges.closeness, d_closeness).mul_(edges.scale)
                torch.bmm(d_products, edges.tails, out=d_heads).add_(torch.bmm(2 - edges.closeness, d_inputs))
                d_chosen = d_inputs.mul_(edges.closeness.mT).add_((d_logits * edges.gate_sums).mT)
                d_chosen.addcmul_(edges.weights.mT, d_messages).addcmul_(d_products.mT, heads)
                d_tails.index_add_(0, neighbours.flatten(), d_chosen.flatten(0, 1))
        return all_d_heads, d_tails, None
