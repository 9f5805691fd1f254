import copy
import math

import pytest
import torch

import milbench
from milbench import Bag, Classification, Recipe, Target
from milbench.core import Outcome
from milbench.data.dataset import BagDataset
from milbench.data.store import StoredSlide
from milbench.training.feed import Feed
from milbench.training.runtime import isolated
from milbench.training.step import Stepper
from milbench.training.trainer import train
from tests.project import BUILT_IN

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

TASK, DEVICE = Classification(2), "cuda"


def cohort(share=1.0):
    generator = torch.Generator().manual_seed(0)
    slides = [torch.randn(30 + index, 16, generator=generator) + index % 2 for index in range(16)]
    bags = BagDataset(
        [[StoredSlide(slide, torch.zeros(len(slide), 2))] for slide in slides], DEVICE, device_share=share
    )
    return bags, [Outcome(index % 2) for index in range(16)]


@pytest.mark.parametrize("name", BUILT_IN)
@pytest.mark.parametrize("patches", [7, 300, 1100])
def test_a_float64_step_equals_the_cpus(name, patches):
    """The CPU's is the step that the reference tests compare with the authors' code."""
    model, features = milbench.create(name, in_dim=16, task=TASK).double().eval(), torch.randn(patches, 16).double()

    def step(device):
        moved = copy.deepcopy(model).to(device)
        output = moved(Bag(features.to(device)))
        sum(moved.loss(output, Target(TASK, 1)).values()).backward()
        return output.logits, output.scores, {key: p.grad for key, p in moved.named_parameters()}

    torch.testing.assert_close(step(DEVICE), step("cpu"), rtol=1e-6, atol=1e-9, check_device=False)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_training_learns_the_same_from_resident_and_streamed_bags(precision):
    def curves(share):
        part, recipe = cohort(share), Recipe(epochs=5, lr=1e-3, precision=precision)
        assert part[0].resident().bags[0][0].features.is_cuda == bool(share)
        with isolated(0, 1, DEVICE):
            return train(milbench.create("abmil", in_dim=16, task=TASK).to(DEVICE), TASK, recipe, part, part, 0).curves

    resident = curves(1.0)
    assert resident == curves(0.0)
    assert resident[-1]["val_loss"] < 0.2


@pytest.mark.parametrize("name", sorted(set(BUILT_IN) - {"ptcmil"}))
@pytest.mark.parametrize("share", [1.0, 0.0])
def test_an_update_never_waits_for_the_gpu(name, share):
    model, (bags, outcomes) = milbench.create(name, in_dim=16, task=TASK).to(DEVICE), cohort(share)
    stepper = Stepper(Feed(model, bags, "float32"), list(map(TASK.target, outcomes)), model.recipe(TASK))
    model.train()
    stepper.update([0], 1e-4)
    torch.cuda.set_sync_debug_mode("error")
    try:
        stepper.update([1, 2], 1e-4)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(map(math.isfinite, stepper.take_losses().values()))
