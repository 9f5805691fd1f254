import pytest
import torch

import milbench
from baselines import region_attention
from baselines.rrtmil import RRTMIL
from milbench import Bag, Classification, Survival
from tests import reference

KEYS = ["regions_per_side", "position_kernel", "representatives", "long_shortcut", "attention_activation"]


def small(task, **settings):
    return RRTMIL(12, task, **{"width": 16} | settings)


@pytest.mark.parametrize(("variant", "case"), reference.cases("rrtmil"))
def test_equals_the_authors_code(variant, case):
    output, _ = reference.check_step(reference.build("rrtmil", variant, KEYS), variant, case)
    reference.check_scores(output, case)


def test_has_the_authors_size_and_initialisation():
    model = milbench.create("rrtmil", in_dim=1024, task=Classification(2))
    assert sum(p.numel() for p in model.parameters()) == 2_697_474
    assert model.region.position.weight.std().item() == pytest.approx((2 / (9 * 15)) ** 0.5, rel=0.2)
    assert model.cross.router.abs().max().item() == pytest.approx(3**-0.5, abs=0.01)


@pytest.mark.parametrize(("patches", "side"), [(1, 1), (64, 1), (65, 2), (256, 2), (257, 3)])
def test_regions_are_square_tiles_that_merge_back(patches, side):
    regions, rows = region_attention.Regions(patches, 8), torch.arange(float(patches))[:, None]
    tiles = regions.split(rows)
    assert tiles[0, :, 0].tolist() == [8 * side * y + x for y in range(side) for x in range(side)]
    assert torch.equal(regions.merge(tiles), rows)


@pytest.mark.parametrize(("patches", "used"), [(64, False), (65, True)])
def test_weights_that_a_small_bag_skips_get_a_zero_gradient(patches, used):
    model = small(Classification(2))
    model(Bag(torch.randn(patches, 12))).logits[0].backward()
    for weight in (model.region.position.weight, *model.cross.parameters()):
        assert bool(weight.grad.any()) == used


def test_bfloat16_attention_is_the_same_in_blocks(monkeypatch):
    model, bag = small(Classification(2)).eval(), Bag(torch.randn(300, 12).bfloat16())

    def step():
        with torch.autocast("cpu", torch.bfloat16):
            logits = model(bag).logits
        return logits, torch.autograd.grad(logits[0], model.embed.weight)

    whole = step()
    monkeypatch.setattr("milbench.nn.dot_product.STORED_SCORES", 20_000)
    torch.testing.assert_close(step(), whole, atol=1e-3, rtol=0.02)


def test_survival_has_the_authors_own_form():
    task, bag = Survival(), Bag(torch.randn(300, 12))
    model, explicit = small(task), small(Classification(4), regions_per_side=16, attention_activation="relu")
    explicit.load_state_dict(model.state_dict())
    assert torch.equal(model.eval()(bag).logits, explicit.eval()(bag).logits)
    assert model.recipe(task).epochs == 30


def test_the_attention_has_a_dropout_of_its_own():
    model, bag = small(Classification(2), dropout=0.0), Bag(torch.randn(9, 12))
    assert not torch.equal(model(bag).logits, model(bag).logits)
    assert torch.equal(model.eval()(bag).logits, model(bag).logits)


def test_adapts_to_other_classes():
    model = small(Classification(2))
    assert model.adapt(Classification(5)) == list(model.classifier.parameters())
    assert model.eval()(Bag(torch.randn(9, 12))).logits.shape == (5,)


@pytest.mark.parametrize(("name", "value"), [("heads", 3), ("position_kernel", 4), ("regions_per_side", 0)])
def test_refuses_impossible_settings(name, value):
    with pytest.raises(ValueError, match=name):
        small(Classification(2), **{name: value})
