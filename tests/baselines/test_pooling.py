import pytest
import torch

import milbench
from milbench import Bag, Classification, Survival
from tests import reference


@pytest.mark.parametrize(("variant", "case"), reference.cases("mean"))
def test_mean_equals_the_authors_code(variant, case):
    output, _ = reference.check_step(reference.build("mean", variant), variant, case)
    reference.check_scores(output, case)


@pytest.mark.parametrize(("variant", "case"), reference.cases("max"))
def test_max_equals_the_authors_code(variant, case):
    output, _ = reference.check_step(reference.build("max", variant, ["select"]), variant, case)
    reference.check_scores(output, case)


def identity_max(task):
    model = milbench.create("max", in_dim=task.out_dim, task=task, embed_dim=task.out_dim).eval()
    torch.nn.init.eye_(model.embed.weight)
    torch.nn.init.eye_(model.classifier.weight)
    return model


def test_max_tells_confident_patches_apart():
    assert identity_max(Classification(2))(Bag(torch.tensor([[0.0, 40], [0, 50], [90, 0]]))).logits.tolist() == [0, 50]
    assert identity_max(Classification(3))(Bag(torch.tensor([[0.0, 40, 0], [0, 0, 50]]))).logits.tolist() == [0, 0, 50]


def test_max_takes_the_patch_of_highest_risk():
    assert identity_max(Survival())(Bag(torch.tensor([[0.0, 0, 0, 9], [2, 0, 0, 0]]))).logits.tolist() == [2, 0, 0, 0]
