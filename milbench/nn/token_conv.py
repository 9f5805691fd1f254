"""A convolution along tokens with one kernel per head."""

import torch
from torch import Tensor
from torch.nn.functional import pad


def token_conv(tokens: Tensor, kernels: Tensor) -> Tensor:
    """Cross-correlates tokens [..., n, heads, width] with odd kernels [heads, size], with zeros outside.

    Written as a banded matrix product over blocks, whose backward pass is several times faster than a
    depthwise convolution's.
    """
    *batch, n, heads, width = tokens.shape
    size = kernels.shape[1]
    reach = size // 2
    block = max(size - 1, 1)
    if n <= 4 * block:
        # Negative padding crops the taps that cannot reach another token.
        band = pad(kernels, (n - 1 - reach, n - 1 - reach)).unfold(1, n, 1).flip(1)
        return (band @ tokens.transpose(-3, -2)).transpose(-3, -2)
    blocks = -(-n // block)
    padded = pad(tokens, (0, 0, 0, 0, reach, (blocks + 1) * block - n - reach))
    columns = padded.view(-1, blocks + 1, block, heads, width).permute(3, 2, 1, 0, 4).reshape(heads, block, -1)
    band = pad(kernels, (block - 1, 2 * block - size)).unfold(1, 2 * block, 1).flip(1)
    step = columns.shape[-1] // (blocks + 1)
    mixed = torch.baddbmm(band[..., :block] @ columns[..., :-step], band[..., block:], columns[..., step:])
    mixed = mixed.view(heads, block, blocks, -1, width).permute(3, 2, 1, 0, 4)
    return mixed.reshape(*batch, blocks * block, heads, width).narrow(-3, 0, n)
