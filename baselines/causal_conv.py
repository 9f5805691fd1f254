"""A short causal convolution with one kernel per channel."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from milbench.nn import widen


def causal_conv(rows: Tensor, kernels: Tensor, bias: Tensor) -> Tensor:
    """Cross-correlates rows [T, channels] with kernels [channels, size], with zeros before the start.

    Written as shifted sums in full precision. On a CPU, a training step through `conv1d` is several times
    slower.
    """
    return _CausalConv.apply(rows, widen(kernels).T.flip(0).contiguous(), widen(bias))


class _CausalConv(torch.autograd.Function):
    """Here `taps[lag]` weighs the row that lies `lag` steps back."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, taps: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(rows, taps)
        rows = widen(rows)
        output = torch.addcmul(bias, rows, taps[0])
        for lag in range(1, len(taps)):
            output[lag:].addcmul_(rows[:-lag], taps[lag])
        return output

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        rows, taps = ctx.saved_tensors
        rows = widen(rows)
        products = d_output * rows
        d_taps = [products.sum(0)]
        for lag in range(1, len(taps)):
            d_taps.append(torch.mul(d_output[lag:], rows[:-lag], out=products[lag:]).sum(0))
        d_rows = torch.mul(d_output, taps[0], out=products)
        for lag in range(1, len(taps)):
            d_rows[:-lag].addcmul_(d_output[lag:], taps[lag])
        return d_rows, torch.stack(d_taps), d_output.sum(0)
