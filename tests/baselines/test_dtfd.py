import pytest
import torch
from torch.nn.functional import one_hot
from torch.nn.utils import clip_grad_norm_

import milbench
from milbench import Bag, Classification, InputError, Survival, Target
from tests import reference

SETTINGS = ["embed_dim", "attention_dim", "pseudo_bags", "distill", "keep"]
CPU = torch.device("cpu")


def create(task=None, **settings):
    return milbench.create("dtfd", in_dim=8, task=task or Classification(2), **settings)


def unshuffled(model):
    """Makes pseudo-bags of consecutive patches, of the sizes that the model deals."""
    deal = model.deal
    model.deal = lambda *args: one_hot(torch.repeat_interleave(deal(*args).sum(0))).bool()
    return model


def tier2_input(model, bag):
    seen = []
    with model.tier2.attention.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs)):
        model(bag)
    return seen[0]


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize(("variant", "case"), reference.cases("dtfd"))
def test_equals_the_authors_code(variant, case, training):
    model = unshuffled(reference.build("dtfd", variant, SETTINGS)).train(training)
    output, terms = reference.check_step(model, variant, case)
    if not training:
        reference.check_scores(output, case)
    reference.assert_equal(output.extras["tier1_logits"], case["tier1_logits"])
    reference.assert_equal(terms["tier1"], case["loss_terms"]["tier1"])
    reference.assert_equal(terms["task"], case["loss_terms"]["tier2"])
    for group in model.clip_groups():
        clip_grad_norm_(group, model.recipe(model.task).clip)
    reference.assert_gradient_norms(model, case["grad_norms"] | case["clipped_grad_norms"])


def test_has_the_authors_size():
    model = milbench.create("dtfd", in_dim=1024, task=Classification(2))
    assert sum(p.numel() for p in model.parameters()) == 789_254


def test_every_parameter_is_in_one_clip_group():
    model = create()
    assert [id(p) for group in model.clip_groups() for p in group] == [id(p) for p in model.parameters()]


@pytest.mark.parametrize("distill", ["AFS", "MaxS", "MaxMinS"])
def test_the_slide_loss_trains_only_the_second_tier(distill):
    model = create(distill=distill)
    model.loss(model(Bag(torch.randn(20, 8))), Target(model.task, 1))["task"].backward()
    assert {name.split(".")[0] for name, p in model.named_parameters() if p.grad is not None} == {"tier2"}


def test_training_deals_afresh_and_evaluation_always_alike():
    model = create()
    first, second = model.deal(42, CPU), model.deal(42, CPU)
    assert not first.equal(second)
    assert first.sum(0).tolist() == [11, 11, 10, 10]
    assert (first.sum(1) == 1).all()
    fixed = model.eval().deal(42, CPU)
    assert fixed.equal(model.deal(42, CPU))
    # Neither strips of the stored order nor a regular pattern in it.
    assert fixed[:10].any(0).sum() > 1
    assert not fixed[4:].equal(fixed[:-4])


@pytest.mark.parametrize("patches", [1, 2, 7, 9])
@pytest.mark.parametrize(("distill", "copies"), [("MaxS", 1), ("MaxMinS", 2)])
def test_small_pseudo_bags_hand_on_all_their_patches_and_no_others(patches, distill, copies):
    model, bag = create(distill=distill, keep=3), Bag(torch.randn(patches, 8))
    sources = torch.cdist(tier2_input(model, bag), model.embed(bag.features).relu()).argmin(1)
    assert sources.bincount().tolist() == [copies] * patches


def test_survival_hands_on_the_riskiest_patch():
    model, bag = create(Survival(), distill="MaxS", pseudo_bags=1).eval(), Bag(torch.randn(20, 8))
    riskiest = model.embed(bag.features).relu()[model(bag).scores.argmax()]
    torch.testing.assert_close(tier2_input(model, bag), riskiest[None])


def test_only_ranking_by_the_last_class_needs_the_class_order():
    model = create(distill="MaxS")
    assert model.needs_class_order
    assert not create().needs_class_order
    model.adapt(Survival())
    assert not model.needs_class_order


@pytest.mark.parametrize("setting", ["pseudo_bags", "keep", "attention_dim"])
def test_refuses_impossible_settings(setting):
    with pytest.raises(InputError, match=f"{setting} must"):
        create(**{setting: 0})
