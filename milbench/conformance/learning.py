"""Checks that a method learns an easy simulated cohort, through the real trainer."""

from dataclasses import replace

import torch

from milbench.conformance.contract import IN_DIM, Maker, require
from milbench.core import Outcome
from milbench.data.dataset import BagDataset
from milbench.data.simulation import simulate_slides
from milbench.data.spec import Simulation
from milbench.data.store import StoredSlide
from milbench.tasks import Classification
from milbench.training.feed import Feed
from milbench.training.trainer import train

# The lesion fills half of each slide, so that even a mean finds it.
COHORT = Simulation(patients=120, patches=(6, 12), width=IN_DIM, lesion_share=(0.4, 0.6), faint_lesions=0)
TRAINING, VALIDATION = slice(0, 56), slice(56, 72)
TEST = slice(72, None)
# Epochs, and a factor on the learning rate. The second attempt is for heads that are linear in the features:
# rates that suit a thousand channels barely move them on these few.
ATTEMPTS = ((2, 1), (10, 10))
LEAST_AUC = 0.8


def learning(make: Maker) -> None:
    """Learns a simulated cohort"""
    slides = list({slide.row["patient"]: slide for slide in simulate_slides(COHORT)}.values())

    def part(rows: slice) -> tuple[BagDataset, list[Outcome]]:
        bags = [[StoredSlide(torch.from_numpy(s.features), torch.from_numpy(s.coords).float())] for s in slides[rows]]
        return BagDataset(bags), [Outcome(int(slide.row["grade"] > 0)) for slide in slides[rows]]

    task, (test_bags, test_outcomes) = Classification(2), part(TEST)
    for epochs, boost in ATTEMPTS:
        model = make(task)
        # An update per bag, or a method that accumulates many would hardly move on so few.
        own = model.recipe(task)
        recipe = replace(own, epochs=epochs, lr=own.lr * boost, accumulate=1, precision="float32")
        model.prepare(part(TRAINING)[0])
        train(model, task, recipe, part(TRAINING), part(VALIDATION), seed=0)
        auc = task.metrics(test_outcomes, task.predict(Feed(model, test_bags, "float32").logits()))["auc"]
        if auc >= LEAST_AUC:
            return
    require(False, f"the held-out AUC is {auc:.2f} after {epochs} epochs, below {LEAST_AUC}")
