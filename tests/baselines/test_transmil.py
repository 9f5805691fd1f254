import pytest
import torch

import milbench
from baselines.ppeg import PPEG
from milbench import Bag, Classification, InputError
from tests import reference


def rename(name):
    return name.replace(".attention.", ".")


def small(task, **settings):
    return milbench.create("transmil", in_dim=12, task=task, **{"width": 32} | settings)


@pytest.mark.parametrize(("variant", "case"), reference.cases("transmil", skip=["nystrom_0.0.9"]))
def test_equals_the_authors_code(variant, case):
    model = reference.build("transmil", variant, rename=rename)
    output, _ = reference.check_step(model, variant, case, rename)
    reference.check_scores(output, case)


@pytest.mark.parametrize(("settings", "size", "landmarks"), [({}, 2_672_146, 256), ({"width": 384}, 1_611_026, 192)])
def test_has_the_authors_size(settings, size, landmarks):
    model = milbench.create("transmil", in_dim=1024, task=Classification(2), **settings)
    assert sum(p.numel() for p in model.parameters()) == size
    assert model.layer1.landmarks == model.layer2.landmarks == landmarks


@pytest.mark.parametrize("side", [1, 2, 7, 23])
def test_position_encoding_has_the_gradients_of_three_convolutions(side):
    layer, tokens = PPEG(16), torch.randn(side**2, 16, requires_grad=True)
    grid = tokens.T.reshape(1, 16, side, side)
    convolved = sum(torch.conv2d(grid, conv.weight, conv.bias, padding="same", groups=16) for conv in layer.children())
    expected, actual = tokens + convolved.view(16, -1).T, layer(tokens, side)
    inputs, gradient = [tokens, *layer.parameters()], torch.randn_like(tokens) / side
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        torch.autograd.grad(actual, inputs, gradient), torch.autograd.grad(expected, inputs, gradient)
    )


def test_only_training_is_random():
    model, bag = small(Classification(2)), Bag(torch.randn(20, 12))
    assert not model(bag).logits.equal(model(bag).logits)
    assert model.eval()(bag).logits.equal(model(bag).logits)


def test_adapts_only_the_classifier():
    model = small(Classification(2))
    assert set(model.adapt(Classification(5))) == set(model.classifier.parameters())
    assert model(Bag(torch.randn(7, 12))).logits.shape == (5,)


@pytest.mark.parametrize(("setting", "value"), [("width", 0), ("heads", 0), ("landmarks", 0), ("dropout", 1)])
def test_refuses_impossible_settings(setting, value):
    with pytest.raises(InputError, match=setting):
        small(Classification(2), **{setting: value})
