import math

import pytest
import torch

import milbench
from milbench import Classification, Recipe
from milbench.training.optimizers import make_optimizer
from milbench.training.schedule import learning_rate
from tests import reference


def test_lookahead_radam_follows_the_authors_trajectory():
    expected = reference.read("transmil")["optimizer_check"]
    layer = torch.nn.Linear(3, 2).double()
    layer.load_state_dict(
        {name: reference.seeded(f"optimizer.{name}", p.shape) for name, p in layer.named_parameters()}
    )
    recipe = Recipe(optimizer="lookahead_radam", lr=expected["lr"], weight_decay=0.1, decay_biases=False)
    optimizer, points = make_optimizer(layer, recipe), {point["step"]: point for point in expected["trajectory"]}
    for step in range(1, max(points) + 1):
        optimizer.zero_grad()
        sum((p**4 / 4).sum() for p in layer.parameters()).backward()
        optimizer.step()
        if step in points:
            reference.assert_equal(layer.weight.flatten(), points[step]["weight"])
            reference.assert_equal(layer.bias, points[step]["bias"])


def test_sparing_biases_still_decays_the_class_token():
    model = milbench.create("transmil", in_dim=4, task=Classification(2), width=16)
    decayed, spared = make_optimizer(model, model.recipe(Classification(2))).param_groups
    assert spared["weight_decay"] == 0 < decayed["weight_decay"]
    assert any(p is model.class_token for p in decayed["params"])
    assert {id(model.norm.weight), id(model.embed.bias)} <= set(map(id, spared["params"]))


def rates(updates=1, **recipe):
    recipe = Recipe(**recipe)
    return [
        learning_rate(recipe, epoch, update, updates) for epoch in range(recipe.epochs) for update in range(updates)
    ]


def test_cosine_equals_torchs():
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=2e-4)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 20, eta_min=5e-6)
    for rate in rates(epochs=20, schedule="cosine", min_lr=5e-6):
        assert rate == pytest.approx(scheduler.get_last_lr()[0])
        optimizer.step()
        scheduler.step()


def test_dgrmils_schedule_is_its_authors():
    recipe = milbench.create("dgrmil", in_dim=4, task=Classification(2), width=8).recipe(Classification(2))
    expected = [5e-4 * (e - 1) / 9 for e in range(1, 11)]
    expected += [1e-5 + 4.9e-4 * (1 + math.cos(math.pi * (e - 11) / 190)) / 2 for e in range(11, 201)]
    assert [learning_rate(recipe, epoch, 0, 1) for epoch in range(200)] == pytest.approx(expected)


def test_milestones_and_warm_up_scale_with_the_epochs():
    assert rates(epochs=4, lr=1, schedule="step") == [1, 1, 0.2, 0.2]
    assert rates(epochs=2, lr=1, schedule="step") == [1, 0.2]
    assert rates(updates=4, epochs=2, lr=1, warmup=0.5, schedule_unit="update") == [0, 0.25, 0.5, 0.75, 1, 1, 1, 1]
    assert rates(epochs=2, lr=1, warmup=0.5) == [1, 1]
