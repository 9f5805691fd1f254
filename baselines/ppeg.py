"""TransMIL's pyramid position encoding generator."""

from torch import Tensor, nn
from torch.nn.functional import pad

from milbench.nn import depthwise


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
        return tokens + depthwise(tokens.view(side, side, -1), kernel.squeeze(1)).flatten(0, 1) + bias.to(tokens.dtype)
