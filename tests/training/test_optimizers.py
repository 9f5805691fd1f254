import copy
import math

import pytest
import torch
from safetensors.torch import load, save

import milbench
from milbench import Classification, Recipe
from milbench.training.optimizers import clip_gradients, make_optimizer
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


def descend(model, optimizer, steps):
    """The bias has a gradient at only some steps."""
    for step in steps:
        sum((p**4).sum() for p in (model.parameters() if step % 3 else [model.weight])).backward()
        optimizer.step()
        optimizer.zero_grad()


@pytest.mark.parametrize(
    ("settings", "theirs"),
    [
        ({"optimizer": "adam", "betas": (0.5, 0.9)}, torch.optim.Adam),
        ({"optimizer": "adamw"}, torch.optim.AdamW),
        ({"optimizer": "sgd", "momentum": 0.9}, torch.optim.SGD),
        ({"optimizer": "sgd", "momentum": 0}, torch.optim.SGD),
    ],
)
def test_optimisers_equal_torchs(settings, theirs):
    model = torch.nn.Linear(5, 9).double()
    twin, shared = copy.deepcopy(model), {"lr": 0.01, "weight_decay": 0.1}
    descend(model, make_optimizer(model, Recipe(**settings, **shared)), range(8))
    descend(
        twin, theirs(twin.parameters(), **shared, **{k: settings[k] for k in settings if k != "optimizer"}), range(8)
    )
    torch.testing.assert_close(model.state_dict(), twin.state_dict(), rtol=1e-10, atol=0)


@pytest.mark.parametrize("name", ["adam", "adamw", "sgd", "lookahead_radam"])
@pytest.mark.parametrize("stop", [0, 1, 8])
def test_a_saved_optimiser_resumes_bit_for_bit(name, stop):
    model, recipe = torch.nn.Linear(5, 9), Recipe(optimizer=name, lr=0.01)
    optimizer = make_optimizer(model, recipe)
    descend(model, optimizer, range(stop))
    twin = copy.deepcopy(model)
    resumed = make_optimizer(twin, recipe)
    resumed.load_state_dict(load(save(optimizer.state_dict())))
    descend(model, optimizer, range(stop, 20))
    descend(twin, resumed, range(stop, 20))
    torch.testing.assert_close(model.state_dict(), twin.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("limit", [0.1, 100])
def test_clipping_equals_torchs(limit):
    ours = torch.nn.Linear(5, 9)
    theirs = copy.deepcopy(ours)
    clip_gradients(ours.parameters(), limit)  # as for a frozen group: no gradients yet
    for model, clip in ((ours, clip_gradients), (theirs, torch.nn.utils.clip_grad_norm_)):
        model(torch.ones(5)).sum().backward()
        clip(model.parameters(), limit)
    torch.testing.assert_close([p.grad for p in ours.parameters()], [p.grad for p in theirs.parameters()])


def test_frozen_parameters_stay_as_they_are():
    model = torch.nn.Linear(5, 9)
    model.bias.requires_grad_(False)
    before = copy.deepcopy(model)
    descend(model, make_optimizer(model, Recipe(weight_decay=0.1)), range(3))
    assert model.bias.equal(before.bias) and not model.weight.equal(before.weight)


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
