"""A convolution along tokens with one kernel per head."""

from torch import Tensor
from torch.nn.functional import pad

from milbench.nn.depthwise import depthwise

LONGEST_BANDED = 80  # up to here, a product with the whole banded matrix is the faster


def token_conv(tokens: Tensor, kernels: Tensor) -> Tensor:
    """Cross-correlates tokens [..., n, heads, width] with odd kernels [heads, size], with zeros outside."""
    n, heads, width = tokens.shape[-3:]
    if n <= LONGEST_BANDED:
        # Negative padding crops the taps that cannot reach another token.
        margin = n - 1 - kernels.shape[1] // 2
        band = pad(kernels, (margin, margin)).unfold(1, n, 1).flip(1).to(tokens.dtype)
        return (band @ tokens.transpose(-3, -2)).transpose(-3, -2)
    by_channel = kernels[:, None].expand(-1, width, -1).reshape(heads * width, 1, -1)
    return depthwise(tokens.reshape(-1, n, heads * width), by_channel).view(tokens.shape)
