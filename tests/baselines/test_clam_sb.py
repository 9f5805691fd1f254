import pytest
import torch

import milbench
from milbench import Bag, Classification, InputError, Survival, Target
from tests import reference

SETTINGS = ["embed_dim", "attention_dim", "k_sample", "bag_weight", "instance_loss", "subtyping"]


@pytest.mark.parametrize(("variant", "case"), reference.cases("clam_sb"))
def test_equals_the_authors_code(variant, case):
    output, terms = reference.check_step(reference.build("clam_sb", variant, SETTINGS), variant, case)
    reference.check_scores(output, case)
    reference.assert_equal(terms["task"] / 0.7, case["loss_terms"]["bag"])
    reference.assert_equal(terms["instance"] / 0.3, case["loss_terms"]["instance"])


def test_has_the_authors_size():
    model = milbench.create("clam_sb", in_dim=1024, task=Classification(2))
    assert sum(p.numel() for p in model.parameters()) == 790_791


@pytest.mark.parametrize(("subtyping", "trained"), [(False, [False, True, False]), (True, [True] * 3)])
def test_unused_instance_heads_have_no_gradient_to_decay(subtyping, trained):
    task = Classification(3)
    model = milbench.create("clam_sb", in_dim=8, task=task, subtyping=subtyping)
    sum(model.loss(model(Bag(torch.randn(20, 8))), Target(task, 1)).values()).backward()
    assert [head.weight.grad is not None for head in model.instance] == trained


@pytest.mark.parametrize(("task", "settings"), [(Survival(), {}), (Classification(2), {"instance_loss": "none"})])
def test_is_abmil_without_its_instance_loss(task, settings):
    clam = milbench.create("clam_sb", in_dim=8, task=task, **settings)
    abmil = milbench.create("abmil", in_dim=8, task=task)
    abmil.load_state_dict(clam.state_dict())
    bag, losses = Bag(torch.randn(20, 8)), []
    for model in (clam, abmil):
        torch.manual_seed(1)
        losses.append(model.loss(model(bag), Target(task, 1, event=True)))
    torch.testing.assert_close(*losses)


@pytest.mark.parametrize(("dropout", "in_attention"), [(0.0, 0.0), (0.1, 1 - 0.75**2)])
def test_attention_dropout_is_only_switched_by_the_setting(dropout, in_attention):
    model = milbench.create("clam_sb", in_dim=8, task=Classification(2), dropout=dropout)
    assert (model.dropout.p, model.attention.dropout.p) == (dropout, in_attention)


def test_balances_classes_but_not_events():
    model = milbench.create("clam_sb", in_dim=8, task=Classification(2))
    assert model.recipe(Classification(2)).balance
    assert not model.recipe(Survival()).balance


@pytest.mark.parametrize(
    ("setting", "value"),
    [("k_sample", 0), ("bag_weight", 0), ("bag_weight", 1.1), ("dropout", 1), ("embed_dim", -1)],
)
def test_refuses_impossible_settings(setting, value):
    with pytest.raises(InputError, match=f"{setting} must"):
        milbench.create("clam_sb", in_dim=8, task=Classification(2), **{setting: value})
