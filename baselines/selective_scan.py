"""Mamba's selective scan (Gu and Dao, 2023) in plain PyTorch.

The states of all steps would take `states` times the memory of the input. So they exist for one chunk of
steps at a time, and the backward pass rebuilds each chunk's from the state that entered it.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from milbench.nn import full_precision, widen

# On a CPU a chunk should stay in the cache; elsewhere it should be worth launching a kernel for.
CPU_CHUNK = 16
DEVICE_CHUNK = 1024
LONGEST_LOOP = 16
# What a decay of 2⁻⁶⁴ leaves of a state is below its float64 rounding, and underflow is several times slower.
LOWEST_EXPONENT = -64


def selective_scan(
    drive: Tensor, steps: Tensor, rates: Tensor, write: Tensor, read: Tensor, state: Tensor
) -> tuple[Tensor, Tensor]:
    """Outputs y [T, channels] and the last x, in full precision, where x starts from `state` and

        x[t, s, c] = exp(steps[t, c] rates[s, c]) x[t - 1, s, c] + write[t, s] drive[t, c]
        y[t, c] = Σ_s read[t, s] x[t, s, c]

    The steps must be positive and the rates negative.
    """
    inputs = (drive, steps, rates, write, read, state)
    return _Scan.apply(*(widen(tensor).contiguous() for tensor in inputs))


class _Recurrence:
    """Solves a linear recurrence over the first axis, in place. `links[t]` joins values t and t + 1."""

    def __init__(self, links: Tensor, values: Tensor) -> None:
        self.links, self.values = links, values
        # Making a view costs as much as a step, so all chunks share these.
        self.rows = values.unbind() if len(values) <= LONGEST_LOOP else ()
        self.link_rows = links.unbind() if self.rows else ()

    def forwards(self) -> None:
        """values[t + 1] += links[t] values[t], from the first on."""
        if self.rows:
            for earlier, link, later in zip(self.rows, self.link_rows, self.rows[1:], strict=False):
                later.addcmul_(link, earlier)
            return
        # Two steps compose into one, which halves the sequence without dividing by any decay.
        links, values = self.links, self.values
        values[1::2].addcmul_(links[::2], values[:-1:2])
        _Recurrence(links[1:-1:2] * links[2::2], values[1::2]).forwards()
        values[2::2].addcmul_(links[1::2], values[1:-1:2])

    def backwards(self) -> None:
        """values[t] += links[t] values[t + 1], from the last on: the transpose of `forwards`."""
        if self.rows:
            for t in reversed(range(len(self.link_rows))):
                self.rows[t].addcmul_(self.link_rows[t], self.rows[t + 1])
            return
        links, values = self.links, self.values
        values[1:-1:2].addcmul_(links[1::2], values[2::2])
        _Recurrence(links[1:-1:2] * links[2::2], values[1::2]).backwards()
        values[:-1:2].addcmul_(links[::2], values[1::2])


class _Chunk:
    """The decays and states [length, states, channels] of one chunk after another."""

    def __init__(self, length: int, rates: Tensor) -> None:
        self.binary_rates = rates / math.log(2)  # exp2 is up to four times faster than exp on a CPU
        self.decays = rates.new_empty(length, *rates.shape)
        self.states = torch.empty_like(self.decays)
        self.recurrence = _Recurrence(self.decays[1:], self.states)

    def fill(self, drive: Tensor, steps: Tensor, write: Tensor, entering: Tensor) -> None:
        torch.mul(steps, self.binary_rates, out=self.decays).clamp_min_(LOWEST_EXPONENT).exp2_()
        torch.mul(write.mT, drive, out=self.states)
        self.states[0].addcmul_(self.decays[0], entering)
        self.recurrence.forwards()


def _chunked(*sequences: Tensor) -> list[tuple[Tensor, ...]]:
    """Sequences [T, width] to their chunks [length, 1, width]. Only the last may be shorter."""
    length = CPU_CHUNK if sequences[0].is_cpu else DEVICE_CHUNK
    return list(zip(*(sequence[:, None].split(length) for sequence in sequences), strict=True))


class _Scan(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        all_drive, all_steps, rates, all_write, all_read, state = inputs
        outputs = torch.empty_like(all_drive)
        chunks = _chunked(all_drive, all_steps, all_write, all_read, outputs)
        borders = state.new_empty(len(chunks) + 1, *state.shape)
        borders[0] = state
        chunk = None
        with full_precision(state):
            for index, (drive, steps, write, read, output) in enumerate(chunks):
                if chunk is None or len(chunk.states) != len(drive):
                    chunk = _Chunk(len(drive), rates)
                chunk.fill(drive, steps, write, borders[index])
                torch.bmm(read, chunk.states, out=output)
                borders[index + 1] = chunk.states[-1]
        ctx.save_for_backward(all_drive, all_steps, all_write, all_read, rates, borders)
        return outputs, borders[-1].clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_outputs: Tensor, d_state: Tensor) -> tuple[Tensor, ...]:
        *sequences, rates, borders = ctx.saved_tensors
        gradients = [torch.empty_like(sequence) for sequence in sequences]
        chunks = _chunked(*sequences, d_outputs.contiguous(), *gradients)
        d_rates = rates.new_zeros(len(chunks[0][0]), *rates.shape)
        chunk = None
        with full_precision(rates):
            for index in reversed(range(len(chunks))):
                drive, steps, write, read, d_output, d_drive, d_steps, d_write, d_read = chunks[index]
                if chunk is None or len(chunk.states) != len(drive):
                    chunk = _Chunk(len(drive), rates)
                    d_states = torch.empty_like(chunk.states)
                    adjoint = _Recurrence(chunk.decays[1:], d_states)
                chunk.fill(drive, steps, write, borders[index])
                torch.bmm(d_output, chunk.states.mT, out=d_read)
                torch.mul(read.mT, d_output, out=d_states)
                d_states[-1].add_(d_state)
                adjoint.backwards()
                torch.bmm(write, d_states, out=d_drive)
                torch.bmm(drive, d_states.mT, out=d_write)
                # Through each decay to the state before it, and with that state to the decay's exponent.
                d_exponents = d_states.mul_(chunk.decays)
                d_state = d_exponents[0].clone()
                d_exponents[0].mul_(borders[index])
                d_exponents[1:].mul_(chunk.states[:-1])
                d_rates[: len(steps)].addcmul_(d_exponents, steps)
                torch.sum(d_exponents.mul_(rates), 1, keepdim=True, out=d_steps)
        d_drive, d_steps, d_write, d_read = gradients
        return d_drive, d_steps, d_rates.sum(0), d_write, d_read, d_state
