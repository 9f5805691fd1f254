from functools import partial

import pytest
import torch

import milbench
from baselines import knowledge_graph
from baselines.wikg import WiKG
from milbench import Bag, Classification, Survival
from tests import reference


def small(task, **settings):
    return WiKG(12, task, **{"width": 16} | settings)


@pytest.mark.parametrize(("variant", "case"), reference.cases("wikg"))
def test_equals_the_authors_code(variant, case):
    output, _ = reference.check_step(reference.build("wikg", variant, ["pool"]), variant, case)
    if variant["settings"]["pool"] == "attention":
        reference.check_scores(output, case)


@pytest.mark.parametrize(("pool", "size"), [("mean", 1_577_474), ("attention", 1_709_059)])
def test_has_the_authors_size(pool, size):
    model = milbench.create("wikg", in_dim=1024, task=Classification(2), pool=pool)
    assert sum(p.numel() for p in model.parameters()) == size


def test_messages_in_blocks_are_the_same_and_have_the_right_gradient(monkeypatch):
    inputs = [torch.randn(7, 4, dtype=torch.float64, requires_grad=True) for _ in range(2)]
    messages = partial(knowledge_graph.neighbour_messages, count=3)
    whole = messages(*inputs)
    monkeypatch.setattr(knowledge_graph, "SEARCH_ROWS", 2)
    monkeypatch.setattr(knowledge_graph, "CPU_ROWS", 3)
    torch.testing.assert_close(messages(*inputs), whole)
    assert torch.autograd.gradcheck(messages, inputs)


@pytest.mark.parametrize("task", [Classification(3), Survival()])
def test_mean_pooling_scores_add_up_to_the_prediction(task):
    model = small(Classification(2))
    model.adapt(task)
    torch.nn.init.normal_(model.norm.weight)
    torch.nn.init.normal_(model.norm.bias)
    output = model.double().eval()(Bag(torch.randn(20, 12, dtype=torch.float64)))
    moved = output.logits - model.classifier(model.norm.bias)
    expected = moved.mean() if task.time_to_event else moved[output.logits.argmax()] - moved.mean()
    torch.testing.assert_close(output.scores.sum(), expected)


def test_scores_follow_their_patches():
    model, features, order = small(Classification(2)).eval(), torch.randn(20, 12), torch.randperm(20)
    torch.testing.assert_close(model(Bag(features[order])).scores, model(Bag(features)).scores[order])


def test_only_training_is_random():
    model, bag = small(Classification(2)), Bag(torch.randn(9, 12))
    assert not torch.equal(model(bag).logits, model(bag).logits)
    assert torch.equal(model.eval()(bag).logits, model(bag).logits)


def test_adapts_to_other_classes():
    model = small(Classification(2))
    assert model.adapt(Classification(5)) == list(model.classifier.parameters())
    assert model.eval()(Bag(torch.randn(9, 12))).logits.shape == (5,)


@pytest.mark.parametrize(("name", "value"), [("neighbours", 0), ("width", 1)])
def test_refuses_impossible_settings(name, value):
    with pytest.raises(ValueError, match=name):
        small(Classification(2), **{name: value})
