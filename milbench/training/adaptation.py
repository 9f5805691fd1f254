"""Few-shot adaptation: a fresh classifier, and any learnable prototypes, on a frozen network."""

import torch
from torch import Tensor, nn

from milbench.core import Aggregator, Bag, Output, Recipe, Task
from milbench.data.dataset import BagDataset
from milbench.training.embedding import forward_with_embedding

# The paper gives no recipe. This one is the same for every method, and its last epoch is kept.
ADAPTATION = Recipe(optimizer="adam", lr=1e-3, weight_decay=0.0, epochs=50, patience=None)
PROBED_BAGS = 4


class Embedded(Aggregator):
    """A model as a frozen first stage and its classifier, so that the trainer embeds each bag once."""

    def __init__(self, model: Aggregator) -> None:
        super().__init__()
        self.model = model

    def encode(self, bag: Bag) -> Tensor | None:
        return forward_with_embedding(self.model, bag).embedding

    def classify(self, encoded: Tensor) -> Output:
        return self.model.classify(encoded)


def ready_for_adaptation(model: Aggregator, task: Task, shots: BagDataset) -> Aggregator:
    """Freezes all of `model` but what its `adapt` gives. Gives the module to train."""
    trainable = model.adapt(task)
    model.requires_grad_(False)
    for parameter in trainable:
        parameter.requires_grad_(True)
    return Embedded(model) if not model.has_frozen_stage() and _embedding_is_frozen(model, trainable, shots) else model


@torch.no_grad()
def _embedding_is_frozen(model: Aggregator, trainable: list[nn.Parameter], shots: BagDataset) -> bool:
    """Whether stored embeddings still give the model's logits after its trainable weights have moved far.

    Naming the weights would not tell: max pooling trains only its classifier, yet picks its patch with it.
    """
    embedded = Embedded(model).eval()
    original = [parameter.clone() for parameter in trainable]
    moved = [-parameter + parameter.std(correction=0) * torch.randn_like(parameter) for parameter in trainable]
    largest = sorted(range(len(shots)), key=lambda index: -shots.patches(index))[:PROBED_BAGS]
    embeddings = [embedded.encode(shots[index]) for index in largest]
    try:
        _assign(trainable, moved)
        return all(
            embedding is not None
            and torch.allclose(model.classify(embedding).logits, model(shots[index]).logits, atol=1e-5)
            for index, embedding in zip(largest, embeddings, strict=True)
        )
    except NotImplementedError, RuntimeError:  # the classifier cannot read the embedding by itself
        return False
    finally:
        _assign(trainable, original)


def _assign(parameters: list[nn.Parameter], values: list[Tensor]) -> None:
    for parameter, value in zip(parameters, values, strict=True):
        parameter.copy_(value)
