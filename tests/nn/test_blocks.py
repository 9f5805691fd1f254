import pytest
import torch

from milbench.nn.blocks import map_blocks


@pytest.mark.parametrize(("whole_up_to", "calls"), [(10, [10]), (9, [2, 2, 4, 4, 4, 4])])
def test_only_large_inputs_are_split_and_run_again(whole_up_to, calls):
    first, second = torch.randn(2, 10, 3, requires_grad=True)
    seen = []

    def function(a, b):
        seen.append(len(a))
        return a.sin() * b

    result = map_blocks(function, first, second, rows=4, whole_up_to=whole_up_to)
    gradients = torch.autograd.grad(result.sum(), [first, second])
    torch.testing.assert_close(result, first.sin() * second)
    torch.testing.assert_close(gradients, (first.cos() * second, first.sin()))
    assert sorted(seen) == calls
