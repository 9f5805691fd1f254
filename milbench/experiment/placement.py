"""How many trials share a GPU."""

import math
from collections.abc import Callable, Sequence

import torch

from milbench.experiment.job import Job
from milbench.experiment.plan import Trial
from milbench.experiment.trial import TrialData, fresh_model
from milbench.training.feed import Feed
from milbench.training.step import Stepper

SHARINGS = (8, 4, 2, 1)  # few kinds of request, since Ray reuses a worker only for the same one
MARGIN = 1.3
PROCESS_BYTES = 2**30  # a CUDA context and its libraries


def trials_per_card(job: Job, trial: Trial) -> int:
    """Measures a training step on the trial's largest bag. Runs on a worker that has a whole GPU."""
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    data, parts = TrialData(job, trial), trial.parts
    sizes = data.cohort.bag_sizes(data.encoder)
    bags, outcomes = data.part([max(parts.train + parts.val + parts.test, key=sizes.__getitem__)])
    model, task = fresh_model(job.aggregator_class(trial), trial, data)
    stepper = Stepper(Feed(model, bags, trial.recipe.precision), [task.target(outcomes[0])], trial.recipe)
    model.train()
    stepper.update([0], trial.recipe.lr)
    return sharing_for(torch.cuda.max_memory_reserved(), torch.cuda.mem_get_info()[1])


def sharing_for(step_bytes: int, card_bytes: int) -> int:
    # A trial may fill half of its share with features.
    return next((n for n in SHARINGS if n * (2 * MARGIN * step_bytes + PROCESS_BYTES) <= card_bytes), 1)


def waves(
    trials: Sequence[Trial], sharing: Callable[[Trial], int], gpus: int, core_slots: int
) -> list[tuple[int, list[Trial]]]:
    """Trials grouped by how many go on a card. Ray fills one card before the next, so few trials get larger shares."""
    groups: dict[int, list[Trial]] = {}
    most = math.ceil(min(len(trials), core_slots) / gpus)
    for trial in trials:
        groups.setdefault(min(sharing(trial), most), []).append(trial)
    return [(min(per_card, math.ceil(len(group) / gpus)), group) for per_card, group in sorted(groups.items())]
