import pytest
import torch
from torch.overrides import TorchFunctionMode

import milbench
from milbench.conformance.contract import TASKS
from tests.project import BUILT_IN

VARIANTS = [
    ("clam_mb", {"subtyping": True, "embed_dim": 64}),
    ("dsmil", {"form": "2021", "objective": "averaged_ce"}),
    ("dtfd", {"distill": "MaxMinS", "keep": 2}),
    ("ilra", {"rank": 3, "width": 32}),
    ("panther", {"head": "mlp"}),
    ("ptcmil", {"clustering": False, "width": 64}),
    ("wikg", {"pool": "attention", "width": 64}),
]


def test_all_sixteen_are_registered():
    assert len(BUILT_IN) == 16


@pytest.mark.parametrize(("name", "settings"), [(name, {}) for name in BUILT_IN] + VARIANTS, ids=str)
def test_conforms(name, settings):
    assert [finding for finding in milbench.verify(name, **settings) if finding.verdict != "ok"] == []


@pytest.mark.parametrize("name", BUILT_IN)
@pytest.mark.parametrize("task", TASKS[1:], ids=lambda task: task.name)
@torch.no_grad()
def test_gives_scores_and_an_embedding_without_drawing_random_numbers(name, task):
    model = milbench.create(name, in_dim=8, task=task).eval()
    for patches in (1, 2, 7):
        bag, generator = milbench.Bag(torch.randn(patches, 8)), torch.get_rng_state()
        output = model(bag)
        assert (output.scores.shape, output.embedding.ndim) == ((patches,), 1)
        assert torch.get_rng_state().equal(generator)


class CudaAutocast(TorchFunctionMode):
    """CUDA's autocast runs these in float32, where a CPU's leaves them in bfloat16."""

    WIDENED = "sum softmax log_softmax layer_norm exp log pow cumsum cumprod norm softplus rsqrt logsumexp normalize"

    def __torch_function__(self, function, types, arguments=(), options=None):
        widens = getattr(function, "__name__", "") in self.WIDENED.split() and torch.is_autocast_enabled("cpu")
        if widens and arguments[0].dtype == torch.bfloat16:
            arguments = (arguments[0].float(), *arguments[1:])
        return function(*arguments, **(options or {}))


@pytest.mark.parametrize(("name", "settings"), [(name, {}) for name in BUILT_IN] + VARIANTS, ids=str)
def test_runs_under_the_dtype_rules_of_cudas_autocast(name, settings):
    model = milbench.create(name, in_dim=8, task=TASKS[0], **settings)
    bag = milbench.Bag(torch.randn(270, 8).bfloat16())
    with CudaAutocast(), torch.autocast("cpu"):
        loss = sum(model.loss(model.train()(bag), milbench.Target(TASKS[0], 1)).values())
        assert loss.isfinite() and model.eval()(bag).logits.isfinite().all()
