import pytest
import torch
from torch.nn.functional import linear

import milbench
from milbench.training.products import _lengths, _padded_length, steady_products
from milbench.training.runtime import isolated
from tests.project import BUILT_IN


def layers(rows, weight, bias, probes):
    hidden = linear(rows, weight, bias)
    return hidden, (probes @ hidden.T) @ hidden, hidden @ probes.T


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 3e-6), (torch.bfloat16, 2e-2)])
@pytest.mark.parametrize("patches", [1, 16, 17, 42, 128, 500, 1024, 1025, 4096, 9301])
def test_products_and_gradients_keep_their_precision(patches, dtype, tolerance):
    def results(inputs):
        outputs = layers(*(tensor.requires_grad_() for tensor in inputs))
        assert all(output.is_contiguous() for output in outputs)
        return *outputs, *torch.autograd.grad(sum(output.square().sum() for output in outputs), inputs)

    inputs = [torch.randn(shape).to(dtype) for shape in [(patches, 40), (24, 40), (24,), (3, 24)]]
    expected = results([tensor.double() for tensor in inputs])
    with steady_products():
        actual = results(inputs)
    for ours, exact in zip(actual, expected, strict=True):
        assert ours.dtype == dtype and ours.shape == exact.shape
        assert (ours - exact).norm() < tolerance * exact.norm()


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_methods_step_equals_its_float64_step(name):
    """float64, which the reference tests use, never takes the path in pieces."""
    task, features = milbench.Classification(2), torch.randn(37, 24)
    model = milbench.create(name, in_dim=24, task=task).eval()

    def gradient(dtype):
        model.to(dtype).zero_grad()
        output = model(milbench.Bag(features.to(dtype)))
        sum(model.loss(output, milbench.Target(task, 1)).values()).backward()
        return torch.cat([p.grad.flatten() for p in model.parameters() if p.grad is not None])

    with steady_products():
        ours = gradient(torch.float32)
    exact = gradient(torch.float64)
    assert (ours - exact).norm() < 1e-4 * exact.norm()


def test_all_bag_sizes_share_a_few_lengths():
    assert all(sum(_lengths(size)) == size for size in range(1, 20_000))
    assert len({_padded_length(piece) for size in range(1, 20_000) for piece in _lengths(size)}) <= 25


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64])
def test_other_uses_of_the_products_behave_as_ever(dtype):
    a, b, c = (torch.randint(3, shape).to(dtype) for shape in [(20, 18), (18, 19), (20, 19)])

    def uses():
        return a.T.contiguous().T @ b, a[:0] @ b, a[:, :0] @ b[:0], c.addmm(a, b), c.addmm(a, b, beta=2, alpha=3)

    expected = uses()
    with steady_products():
        torch.testing.assert_close(uses(), expected, rtol=0, atol=0)
        with pytest.raises(RuntimeError, match="20x18 and 20x19"):
            a @ c


def test_a_trial_leaves_torch_as_it_found_it():
    a = torch.randn(50, 300)
    before, state = a @ a.T, torch.get_rng_state()
    with isolated(1, 1, "cpu"):
        with isolated(2, 1, "cpu"):
            inner = a @ a.T
        assert inner.equal(a @ a.T)
    assert before.equal(a @ a.T) and torch.get_rng_state().equal(state)
