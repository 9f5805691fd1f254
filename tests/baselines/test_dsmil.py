import pytest
import torch

import milbench
from milbench import Bag, Classification, InputError, Survival, Target
from tests import reference


def with_flat_classifier(variant):
    """The authors' classifier [K, K, D] is our linear layer [K, K * D]."""
    return variant | {
        "weights": [
            w | {"shape": [w["shape"][0], w["shape"][1] * w["shape"][2]]} if w["name"] == "classifier.weight" else w
            for w in variant["weights"]
        ]
    }


@pytest.mark.parametrize(("variant", "case"), reference.cases("dsmil"))
def test_equals_the_authors_code(variant, case):
    model = reference.build("dsmil", with_flat_classifier(variant), ["query_dim", "form", "objective"])
    output, terms = reference.check_step(model, variant, case)
    reference.check_scores(output, case)
    if variant["settings"]["objective"] == "two_bce":
        reference.assert_equal(output.extras["max_logits"], case["max_instance_logits"])
        for name, value in case["loss_terms"].items():
            reference.assert_equal(2 * terms[name], value, name)


@pytest.mark.parametrize(("form", "size"), [("current", 153_860), ("2021", 1_186_948)])
def test_has_the_authors_size(form, size):
    model = milbench.create("dsmil", in_dim=1024, task=Classification(2), form=form)
    assert sum(p.numel() for p in model.parameters()) == size


def test_starts_and_adapts_orthogonal():
    model = milbench.create("dsmil", in_dim=256, task=Classification(2))
    model.adapt(Classification(3))
    for layer in (model.instance, model.query.hidden, model.query.out, model.classifier):
        torch.testing.assert_close(layer.weight @ layer.weight.T, torch.eye(layer.out_features))
        assert not layer.bias.any()


def test_survival_averages_the_streams():
    task = Survival()
    model = milbench.create("dsmil", in_dim=8, task=task).eval()
    bag, target = Bag(torch.randn(20, 8)), Target(task, 2, event=True)
    output = model(bag)
    streams = model.classifier(output.embedding) + model.instance(bag.features).amax(0)
    torch.testing.assert_close(output.logits, streams / 2)
    assert output.scores.sum().item() == pytest.approx(1)
    assert model.loss(output, target) == {"task": target.loss(output.logits)}


def test_bfloat16_does_not_blur_the_critical_patch():
    model = milbench.create("dsmil", in_dim=2, task=Classification(2))
    torch.nn.init.ones_(model.instance.weight)
    with torch.autocast("cpu", torch.bfloat16):
        output = model(Bag(torch.tensor([[1, 0], [1, 2**-10]], dtype=torch.bfloat16)))
    assert output.extras["max_logits"].tolist() == [1 + 2**-10] * 2


def test_refuses_an_empty_query():
    with pytest.raises(InputError, match="query_dim must"):
        milbench.create("dsmil", in_dim=8, task=Classification(2), query_dim=0)
