import pytest
import torch

import milbench
from milbench import Bag, Classification, Survival, Target
from tests import reference

SETTINGS = ["embed_dim", "attention_dim", "k_sample", "bag_weight", "instance_loss", "subtyping"]


@pytest.mark.parametrize(("variant", "case"), reference.cases("clam_mb"))
def test_equals_the_authors_code(variant, case):
    output, terms = reference.check_step(reference.build("clam_mb", variant, SETTINGS), variant, case)
    reference.check_scores(output, case)
    reference.assert_equal(terms["task"] / 0.7, case["loss_terms"]["bag"])
    reference.assert_equal(terms["instance"] / 0.3, case["loss_terms"]["instance"])


def test_has_the_authors_size():
    model = milbench.create("clam_mb", in_dim=1024, task=Classification(2))
    assert sum(p.numel() for p in model.parameters()) == 791_048


def test_survival_has_a_branch_for_each_bin_and_no_instance_loss():
    task = Survival()
    model = milbench.create("clam_mb", in_dim=8, task=task, embed_dim=256, attention_dim=256).eval()
    bag, target = Bag(torch.randn(20, 8)), Target(task, 2, event=False)
    output = model(bag)
    by_bin = model.attention(model.embed(bag.features).relu())
    assert by_bin.shape == (20, 4)
    torch.testing.assert_close(output.scores, by_bin.mean(1))
    assert model.loss(output, target) == {"task": target.loss(output.logits)}


@pytest.mark.parametrize(("classes", "renewed"), [(2, {"classifier"}), (3, {"classifier", "attention.score"})])
def test_adapt_renews_the_branches_if_their_number_changes(classes, renewed):
    model = milbench.create("clam_mb", in_dim=8, task=Classification(2))
    trainable = set(model.adapt(Classification(classes)))
    assert {name.rpartition(".")[0] for name, p in model.named_parameters() if p in trainable} == renewed
