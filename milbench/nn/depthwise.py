"""A convolution with one kernel per channel."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import conv2d

from milbench.nn.precision import full_precision


def depthwise(grid: Tensor, kernels: Tensor) -> Tensor:
    """Cross-correlates a grid [rows, columns, channels] with odd kernels [channels, height, width], zeros outside."""
    image, kernels = grid.contiguous()[None].permute(0, 3, 1, 2), kernels[:, None].to(grid.dtype)
    with full_precision(grid):
        mixed = _CpuDepthwise.apply(image, kernels) if grid.is_cpu else _correlate(image, kernels, kernels.shape)
    return mixed.permute(0, 2, 3, 1).squeeze(0)


def _correlate(image: Tensor, kernels: Tensor, window: torch.Size) -> Tensor:
    return conv2d(image, kernels, padding=(window[2] // 2, window[3] // 2), groups=len(kernels))


class _CpuDepthwise(torch.autograd.Function):
    """Both gradients as forward convolutions, which a CPU runs faster than the built-in backward pass."""

    @staticmethod
    def forward(ctx: Any, image: Tensor, kernels: Tensor) -> Tensor:
        ctx.save_for_backward(image, kernels)
        return _correlate(image, kernels, kernels.shape)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        image, kernels = ctx.saved_tensors
        gradient = gradient.contiguous(memory_format=torch.channels_last)
        return (
            _correlate(gradient, kernels.flip(2, 3), kernels.shape),
            _correlate(image, gradient.transpose(0, 1).contiguous(), kernels.shape).transpose(0, 1),
        )
