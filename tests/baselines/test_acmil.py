import pytest
import torch

import milbench
from milbench import Bag, Classification, InputError, Target
from tests import reference


def create(in_dim=8, **settings):
    return milbench.create("acmil", in_dim=in_dim, task=Classification(2), **settings)


def build(variant):
    given = variant["settings"]
    keys = ["branches", "mask_top", "mask_fraction"]
    return reference.build("acmil", variant, keys, embed_dim=given["width"], attention_dim=given["attention_hidden"])


@pytest.mark.parametrize(("variant", "case"), reference.cases("acmil"))
def test_equals_the_authors_code(variant, case, monkeypatch):
    # Rising draws mask the highest-scoring candidates, as the reference does.
    monkeypatch.setattr(torch, "rand", lambda *shape, device: torch.ones(shape, device=device).cumsum(0))
    output, terms = reference.check_step(build(variant).train(), variant, case)
    reference.assert_equal(output.extras["weights"].mean(0)[:8], case["patch_scores_head"])
    for ours, theirs in {"task": "slide", "branch": "branch", "similarity": "similarity"}.items():
        reference.assert_equal(terms[ours], case["loss_terms"][theirs], ours)


def test_evaluation_masks_nothing():
    variants = reference.variants("acmil")
    unmasked = variants["main"]["cases"][0]
    output = build(variants["fixed_masking"])(reference.bag(variants["main"], unmasked))
    reference.assert_equal(output.logits, unmasked["logits"])
    reference.check_scores(output, unmasked)


def test_has_the_authors_size():
    assert sum(p.numel() for p in create(1024).parameters()) == 662_417


@pytest.mark.parametrize(("in_dim", "width"), [(192, 128), (384, 128), (512, 256), (768, 384), (1536, 768)])
def test_width_follows_the_encoder(in_dim, width):
    assert create(in_dim).embed.out_features == width


@pytest.mark.parametrize(("patches", "hidden"), [(1, 0), (2, 1), (7, 4), (50, 6)])
def test_each_branch_masks_a_fixed_count(patches, hidden):
    weights = create()(Bag(torch.randn(patches, 8))).extras["weights"]
    assert (weights == 0).sum(1).tolist() == [hidden] * 5


def test_branches_draw_evenly_and_independently_among_their_highest():
    model, bag = create(), Bag(torch.randn(30, 8))
    order = model.eval()(bag).extras["weights"].argsort(1, descending=True)
    model.train()
    masked = torch.stack([model(bag).extras["weights"].gather(1, order) == 0 for _ in range(300)]).float()
    assert not masked[..., 10:].any()
    assert (masked[..., :10].mean(0) - 0.6).abs().max() < 0.12
    assert (masked[:, 0, :10] * masked[:, 1, :10]).mean().item() == pytest.approx(0.6**2, abs=0.03)


def test_one_branch_has_only_the_task_loss():
    model = create(branches=1)
    assert model.loss(model(Bag(torch.randn(20, 8))), Target(Classification(2), 1)).keys() == {"task"}


@pytest.mark.parametrize(
    ("setting", "value"), [("branches", 0), ("mask_top", -1), ("mask_fraction", 1), ("embed_dim", 0)]
)
def test_refuses_impossible_settings(setting, value):
    with pytest.raises(InputError, match=f"{setting} must"):
        create(**{setting: value})
