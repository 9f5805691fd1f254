"""What the methods with several branches, tiers or streams must all do."""

import pytest
import torch

import milbench
from milbench import Bag, Classification, Grading, Survival, Target

SMALL = {"embed_dim": 16, "attention_dim": 8}
METHODS = [
    ("clam_sb", SMALL),
    ("clam_mb", SMALL | {"subtyping": True}),
    ("acmil", SMALL),
    ("dtfd", SMALL),
    ("dtfd", SMALL | {"distill": "MaxMinS", "keep": 2}),
    ("dsmil", {}),
    ("dsmil", {"form": "2021", "objective": "averaged_ce"}),
]
pytestmark = [
    pytest.mark.parametrize(("name", "settings"), METHODS),
    pytest.mark.parametrize("task", [Classification(2), Grading(3), Survival()], ids=lambda task: task.name),
]


def total_loss(model, bag, task):
    return sum(model.loss(model(bag), Target(task, 1, event=True)).values())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_trains_and_predicts_on_any_bag(name, settings, task, dtype):
    model = milbench.create(name, in_dim=8, task=task, **settings)
    for patches in (1, 2, 7, 42):
        bag = Bag(torch.randn(patches, 8).to(dtype))
        with torch.autocast("cpu", torch.bfloat16, enabled=dtype == torch.bfloat16):
            loss = total_loss(model.train(), bag, task)
            output = model.eval()(bag)
        loss.backward()
        assert all(p.grad.isfinite().all() for p in model.parameters() if p.grad is not None)
        assert (output.logits.shape, output.scores.shape) == ((task.out_dim,), (patches,))
        assert output.scores.isfinite().all()
        assert output.embedding.ndim == 1


def test_evaluation_repeats_and_changes_nothing(name, settings, task):
    model = milbench.create(name, in_dim=8, task=task, **settings).eval()
    features = torch.randn(42, 8)
    bag, generator = Bag(features.clone()), torch.get_rng_state()
    assert model(bag).logits.equal(model(bag).logits)
    assert torch.get_rng_state().equal(generator)
    assert bag.features.equal(features)


def test_an_adapted_model_trains_and_loads_into_a_fresh_one(name, settings, task):
    model = milbench.create(name, in_dim=8, task=Classification(5), **settings).double()
    trainable = model.adapt(task)
    bag = Bag(torch.randn(42, 8).double())
    gradients = torch.autograd.grad(total_loss(model, bag, task), trainable)
    assert all(gradient.isfinite().all() for gradient in gradients)
    fresh = milbench.create(name, in_dim=8, task=task, **settings).double().eval()
    fresh.load_state_dict(model.state_dict())
    assert fresh(bag).logits.equal(model.eval()(bag).logits)
