import pytest
import torch

import milbench
from milbench import Bag, Classification, InputError
from tests import reference


def rename(name):
    return name.replace("pool.query", "pool_query")


def small(task, **settings):
    return milbench.create("ilra", in_dim=12, task=task, **{"width": 32} | settings)


@pytest.mark.parametrize(("variant", "case"), reference.cases("ilra"))
def test_equals_the_authors_code(variant, case):
    model = reference.build("ilra", variant, ["rank", "layer_norm"], rename)
    output, _ = reference.check_step(model, variant, case, rename)
    reference.check_scores(output, case)


@pytest.mark.parametrize(
    ("settings", "size"), [({}, 3_687_682), ({"layer_norm": False}, 3_682_562), ({"rank": 2}, 3_688_194)]
)
def test_has_the_authors_size(settings, size):
    model = milbench.create("ilra", in_dim=1024, task=Classification(2), **settings)
    assert sum(p.numel() for p in model.parameters()) == size


def test_latents_start_in_the_authors_range():
    model = small(Classification(2), width=256, rank=4)
    assert model.blocks[0].latent.abs().max().item() == pytest.approx((6 / (256 * 5)) ** 0.5, rel=0.03)
    assert model.pool_query.abs().max().item() == pytest.approx((6 / 512) ** 0.5, rel=0.03)


def test_patch_order_does_not_matter():
    model, features = small(Classification(2), rank=2).eval(), torch.randn(20, 12)
    forwards, backwards = model(Bag(features)), model(Bag(features.flip(0)))
    torch.testing.assert_close(forwards.logits, backwards.logits)
    torch.testing.assert_close(forwards.scores, backwards.scores.flip(0))


def test_adapts_only_the_classifier():
    model = small(Classification(2))
    moving = set(model.adapt(Classification(5)))
    names = {name for name, p in model.named_parameters() if p in moving}
    assert names == {"classifier.weight", "classifier.bias"}
    assert model(Bag(torch.randn(7, 12))).logits.shape == (5,)


@pytest.mark.parametrize(("setting", "value"), [("width", 0), ("heads", 5), ("blocks", 0), ("rank", 0)])
def test_refuses_impossible_settings(setting, value):
    with pytest.raises(InputError, match=setting):
        small(Classification(2), **{setting: value})
