import pytest
import torch

import milbench
from milbench import Bag, Classification, Target

CROSSINGS = {"item", "tolist", "__bool__", "__int__", "__float__", "bincount", "nonzero", "tensor", "new_tensor"}


class Crossings(torch.overrides.TorchFunctionMode):
    """Notes the calls that would pass values between a GPU and its host."""

    def __init__(self):
        self.seen = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        masked = function.__name__ == "__getitem__" and getattr(args[1], "dtype", None) == torch.bool
        if masked or function.__name__ in CROSSINGS:
            self.seen.append(function.__name__)
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize("patches", [2, 20, 300])
@pytest.mark.parametrize(("name", "needed"), [("ptcmil", ["tolist"]), ("transmil", []), ("dgrmil", [])])
def test_nystrom_models_read_back_only_cluster_sizes(name, needed, patches):
    task, bag = Classification(2), Bag(torch.randn(patches, 8))
    model = milbench.create(name, in_dim=8, task=task, width=40, landmarks=16)
    with Crossings() as crossings:
        model.loss(model(bag), Target(task, 1))
    assert crossings.seen == needed
