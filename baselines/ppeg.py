"""TransMIL's pyramid position encoding generator."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, pad

REACH = 3  # of the largest kernel


def depthwise(grid: Tensor, kernel: Tensor, bias: Tensor | None = None) -> Tensor:
    return conv2d(grid, kernel, bias, padding=REACH, groups=len(kernel))


class CpuDepthwise(torch.autograd.Function):
    """Both gradients as forward convolutions, which a CPU runs faster than the built-in backward pass."""

    @staticmethod
    def forward(ctx: Any, grid: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(grid, kernel)
        return depthwise(grid, kernel, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        grid, kernel = ctx.saved_tensors
        return (
            depthwise(gradient, kernel.flip(2, 3)),
            depthwise(grid, gradient.transpose(0, 1).contiguous()).transpose(0, 1),
            gradient.sum((0, 2, 3)),
        )


class PPEG(nn.Module):
    """Adds three depthwise convolutions to tokens [side², width] that fill a square row by row."""

    def __init__(self, width: int) -> None:
        super().__init__()
        # These only hold the weights: their sum is applied as one kernel.
        self.conv7 = nn.Conv2d(width, width, 7, groups=width)
        self.conv5 = nn.Conv2d(width, width, 5, groups=width)
        self.conv3 = nn.Conv2d(width, width, 3, groups=width)

    def forward(self, tokens: Tensor, side: int) -> Tensor:
        assert self.conv7.bias is not None and self.conv5.bias is not None and self.conv3.bias is not None
        kernel = self.conv7.weight + pad(self.conv5.weight + pad(self.conv3.weight, (1,) * 4), (1,) * 4)
        bias = self.conv7.bias + self.conv5.bias + self.conv3.bias
        grid = tokens.view(1, side, side, -1).permute(0, 3, 1, 2)
        convolve = CpuDepthwise.apply if tokens.is_cpu else depthwise
        mixed = convolve(grid, kernel.to(tokens.dtype), bias.to(tokens.dtype))
        return tokens + mixed.permute(0, 2, 3, 1).flatten(0, 2)
