import pytest
import torch

from milbench.nn import Dropout, token_conv


@pytest.mark.parametrize("p", [0.1, 0.25, 0.4375])
def test_dropout_drops_its_share_independently_and_keeps_the_mean(p):
    result = Dropout(p)(torch.ones(50_001, 8))
    dropped = (result == 0).double()
    assert dropped.mean(0).tolist() == pytest.approx([p] * 8, abs=0.01)
    assert (dropped.T.corrcoef() - torch.eye(8)).abs().max() < 0.02
    assert result.mean().item() == pytest.approx(1, abs=0.005)


def test_dropout_is_off_in_evaluation():
    assert Dropout(0.5).eval()(torch.ones(99)).eq(1).all()


@pytest.mark.parametrize("size", [1, 3, 15, 33])
@pytest.mark.parametrize("length", [1, 5, 57, 80, 81])
def test_token_conv_equals_a_convolution(size, length):
    inputs = tokens, kernels = [
        torch.randn(shape).double().requires_grad_() for shape in ((3, length, 2, 4), (2, size))
    ]
    expected = torch.conv2d(tokens.transpose(1, 2), kernels[:, None, :, None], padding=(size // 2, 0), groups=2)
    actual, gradient = token_conv(tokens, kernels).transpose(1, 2), torch.randn_like(expected)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(output, inputs, gradient) for output in (actual, expected)))
