import numpy as np
import pytest
import torch

import milbench
from milbench import Bag, Classification, Target
from milbench.data.dataset import BagDataset, Standardisation
from milbench.data.feature_readers import Slide
from milbench.data.store import FeatureStore, StoredSlide
from milbench.data.survey import SurveyedSlide, facts_of
from tests.project import BUILT_IN


@pytest.mark.parametrize("stored", [torch.float16, torch.float32])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("slides", [1, 2])
@pytest.mark.parametrize("standardisation", [None, Standardisation(torch.zeros(4), torch.ones(4))])
def test_a_method_cannot_change_a_later_epochs_bag(stored, dtype, slides, standardisation):
    slide = StoredSlide(torch.ones(3, 4, dtype=stored), torch.ones(3, 2))
    bags = BagDataset([[slide] * slides], dtype=dtype, standardisation=standardisation).resident()
    first = bags[0]
    first.features.zero_()
    if slides == 1:
        first.coords.zero_()
    assert bags[0].features.equal(torch.ones(3 * slides, 4, dtype=dtype)) and bags[0].features.dtype == dtype
    assert slide.coords.eq(1).all()


def test_a_store_larger_than_the_memory_opens(tmp_path):
    store, slide = FeatureStore(tmp_path / "features"), Slide(np.ones((3, 4), np.float32))
    store.add(facts_of(slide), slide)
    with store.path.open("ab") as file:
        file.truncate(2**40)  # sparse
    opened = store.open({"a": SurveyedSlide(None, facts_of(slide))})
    store.path.unlink()
    assert BagDataset([[opened["a"]]])[0].features.equal(torch.ones(3, 4))


# PTCMIL must read its clusters' sizes.
@pytest.mark.parametrize("name", sorted(set(BUILT_IN) - {"ptcmil"}))
def test_a_step_reads_no_value_back_from_the_device(name, monkeypatch):
    """Meta tensors have no values, so whatever would make the host wait for a GPU raises."""
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda device: False)  # which knows no meta device
    task = Classification(2)
    model = milbench.create(name, in_dim=8, task=task).to("meta")
    output = model(Bag(torch.empty(70, 8, device="meta")))
    sum(model.loss(output, Target(task, 1)).values()).backward()
    assert any(parameter.grad is not None for parameter in model.parameters())
