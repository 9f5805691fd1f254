import pytest
import torch

import milbench
from baselines import mambamil, selective_scan
from baselines.causal_conv import causal_conv
from milbench import Bag, Classification, Survival
from tests import reference


def small(task, **settings):
    return mambamil.MambaMIL(12, task, **{"width": 16} | settings)


@pytest.mark.parametrize(("variant", "case"), reference.cases("mambamil"))
def test_equals_the_authors_code(variant, case):
    output, _ = reference.check_step(reference.build("mambamil", variant), variant, case)
    reference.check_scores(output, case)


def test_a_bag_in_blocks_equals_the_authors_code(monkeypatch):
    monkeypatch.setattr(mambamil, "WHOLE_UP_TO", 12)
    monkeypatch.setattr(mambamil, "BLOCK_ROWS", 12)
    variant = reference.read("mambamil")
    reference.check_step(reference.build("mambamil", variant), variant, variant["cases"][0])


def test_has_the_authors_size_and_initialisation():
    model = milbench.create("mambamil", in_dim=1024, task=Classification(2))
    assert sum(p.numel() for p in model.parameters()) == 4_227_843
    branch = model.layers[1].reordered
    assert not branch.step.bias.any()
    assert branch.conv.bias.abs().max().item() == pytest.approx(0.5, abs=0.01)
    torch.testing.assert_close(branch.log_decay[7].exp(), torch.arange(1.0, 17))


@pytest.mark.parametrize("chunk", [selective_scan.CPU_CHUNK, selective_scan.DEVICE_CHUNK, 35])
@pytest.mark.parametrize("length", [1, 17, 64, 139])
def test_the_scan_equals_its_recurrence_at_any_chunk_length(monkeypatch, chunk, length):
    monkeypatch.setattr(selective_scan, "CPU_CHUNK", chunk)
    drive, steps, write, read = torch.randn(4, length, 3, dtype=torch.float64)
    rates, state = torch.randn(2, 3, 3, dtype=torch.float64)
    # From a state that outlasts the sequence to one that underflows in a step.
    rates = -rates.abs() * torch.tensor([[0.01], [1], [1000]])
    inputs = [tensor.clone().requires_grad_() for tensor in (drive, steps.abs(), rates, write, read, state)]
    drive, steps, rates, write, read, state = inputs
    outputs = []
    for t in range(length):
        state = (steps[t] * rates).exp() * state + write[t, :, None] * drive[t]
        outputs.append(read[t] @ state)
    expected, actual = torch.stack([*outputs, *state]), torch.cat(selective_scan.selective_scan(*inputs))
    probe = torch.randn_like(expected)
    torch.testing.assert_close(
        [actual, *torch.autograd.grad(actual, inputs, probe)],
        [expected, *torch.autograd.grad(expected, inputs, probe)],
        rtol=1e-10,
        atol=1e-12,
    )


@pytest.mark.parametrize("length", [1, 3, 9])
def test_the_convolution_equals_torchs(length):
    rows, kernels, bias = (
        torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in ([length, 5], [5, 4], [5])
    )
    expected = torch.conv1d(rows.T, kernels[:, None], bias, padding=3, groups=5).T[:length]
    torch.testing.assert_close(causal_conv(rows, kernels, bias), expected)
    assert torch.autograd.gradcheck(causal_conv, (rows, kernels, bias))


@pytest.mark.parametrize(("task", "random", "accumulate"), [(Classification(2), False, 1), (Survival(), True, 32)])
def test_only_survival_has_dropout_and_accumulation(task, random, accumulate):
    model, bag = small(task), Bag(torch.randn(9, 12))
    assert torch.equal(model(bag).logits, model(bag).logits) != random
    assert model.recipe(task).accumulate == accumulate


def test_adapts_to_other_classes():
    model = small(Classification(2))
    assert model.adapt(Classification(5)) == list(model.classifier.parameters())
    assert model.eval()(Bag(torch.randn(9, 12))).logits.shape == (5,)


@pytest.mark.parametrize(("name", "value"), [("rate", 0), ("layers", 0), ("states", 0), ("dropout", 1.0)])
def test_refuses_impossible_settings(name, value):
    with pytest.raises(ValueError, match=name):
        small(Classification(2), **{name: value})
