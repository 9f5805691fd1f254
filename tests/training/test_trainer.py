import copy
from collections import Counter

import pytest
import torch
from torch import nn

import milbench
from milbench import Aggregator, Classification, Output, Recipe
from milbench.core import Outcome
from milbench.data.dataset import BagDataset
from milbench.data.store import StoredSlide
from milbench.training.checkpoint import Checkpoint
from milbench.training.feed import Diverged, Feed
from milbench.training.runtime import isolated
from milbench.training.trainer import train

TASK = Classification(2)


class Probe(Aggregator):
    def __init__(self):
        super().__init__()
        self.classifier = nn.Linear(3, 2)
        self.labels = []

    def forward(self, bag):
        return Output(self.classifier(bag.features.mean(0)))

    def loss(self, output, target):
        self.labels.append(target.label)
        return super().loss(output, target) | {"constant": torch.tensor(100.0)}


def part(labels, flipped=False):
    bags = [[StoredSlide(torch.randn(5, 3) + (label != flipped), None)] for label in labels]
    return BagDataset(bags), [Outcome(label) for label in labels]


def sgd(**keys):
    return Recipe(**{"optimizer": "sgd", "momentum": 0, "weight_decay": 0, "lr": 0.1, "epochs": 1} | keys)


def test_it_stops_on_patience_and_keeps_the_epoch_of_lowest_task_loss():
    model, validation = Probe(), part([0, 1] * 3, flipped=True)
    history = train(model, TASK, sgd(epochs=50, patience=3, min_share=0), part([0, 1] * 5), validation, 0)
    losses = [epoch["val_loss"] for epoch in history.curves]
    assert len(losses) == history.best_epoch + 3 == losses.index(min(losses)) + 4
    kept = nn.functional.cross_entropy(Feed(model, validation[0], "float32").logits(), torch.tensor([0, 1] * 3))
    assert kept.item() == pytest.approx(min(losses))
    assert history.curves[0]["loss_constant"] == 100


def test_it_does_not_stop_before_its_share_of_the_epochs():
    recipe = sgd(epochs=40, patience=1, min_share=0.25)
    assert len(train(Probe(), TASK, recipe, part([0, 1] * 5), part([0, 1] * 3, flipped=True), 0).curves) == 10


@pytest.mark.parametrize("accumulate", [6, 32])
def test_accumulation_averages_over_the_bags_that_there_are(accumulate):
    model, (bags, outcomes) = Probe(), part([0, 1] * 3)
    expected = copy.deepcopy(model)
    nn.functional.cross_entropy(
        torch.stack([expected(bag).logits for bag in bags]), torch.tensor([0, 1] * 3)
    ).backward()
    train(model, TASK, sgd(accumulate=accumulate), (bags, outcomes), None, 0)
    weight = expected.classifier.weight
    torch.testing.assert_close(model.classifier.weight, weight - 0.1 * weight.grad)


def test_clipping_limits_the_step():
    model = Probe()
    before = nn.utils.parameters_to_vector(model.parameters())
    train(model, TASK, sgd(clip=0.01), part([1]), None, 0)
    assert (nn.utils.parameters_to_vector(model.parameters()) - before).norm().item() == pytest.approx(0.001, rel=0.01)


@pytest.mark.parametrize(("balance", "share"), [(False, 0.1), (True, 0.5)])
def test_balancing_draws_the_classes_equally(balance, share):
    model = Probe()
    train(model, TASK, sgd(balance=balance, epochs=5), part([0] * 90 + [1] * 10), None, 0)
    assert Counter(model.labels)[1] / 500 == pytest.approx(share, abs=0.06)


def test_divergence_is_an_error():
    with pytest.raises(Diverged, match="epoch 1"):
        train(Probe(), TASK, sgd(lr=1e38, weight_decay=1), part([0, 1] * 5), None, 0)


def test_a_method_that_overwrites_its_input_changes_no_later_epoch():
    class Vandal(Probe):
        def forward(self, bag):
            output = super().forward(bag)
            bag.features.zero_()
            return output

    trained = []
    for cls in (Probe, Vandal):
        with isolated(0, 1, "cpu"):
            trained.append(train(cls(), TASK, sgd(epochs=3), part([0, 1] * 3), part([0, 1]), 0).curves)
    assert trained[0] == trained[1]


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("abmil", {"embed_dim": 8, "attention_dim": 4}),
        ("clam_sb", {"embed_dim": 8, "attention_dim": 4}),
        ("dgrmil", {"width": 16, "landmarks": 4}),
        ("ptcmil", {"width": 10, "landmarks": 4}),
        ("transmil", {"width": 16}),
    ],
)
def test_a_resumed_trial_ends_with_the_very_same_weights(tmp_path, name, settings):
    training, validation, reached = part([0, 1] * 8), part([0, 1] * 2), []

    def run(path, last_epoch=None):
        def on_epoch(epoch):
            reached.append(epoch)
            if epoch == last_epoch:
                raise KeyboardInterrupt

        with isolated(0, 1, "cpu"):
            model = milbench.create(name, in_dim=3, task=TASK, **settings)
            recipe = Recipe(**vars(model.recipe(TASK)) | {"epochs": 4, "lr": 0.01})
            history = train(model, TASK, recipe, training, validation, 0, None, on_epoch, Checkpoint(path, 0, "cpu"))
        return model.state_dict(), history

    expected = run(tmp_path / "undisturbed")
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "stopped", last_epoch=2)
    (tmp_path / "damaged").write_bytes((tmp_path / "stopped").read_bytes()[:-9] + b"corrupted")
    for path, epochs in ((tmp_path / "stopped", [3, 4]), (tmp_path / "damaged", [1, 2, 3, 4])):
        reached.clear()
        weights, history = run(path)
        assert (reached, history) == (epochs, expected[1])
        torch.testing.assert_close(weights, expected[0], rtol=0, atol=0)
