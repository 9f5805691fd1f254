"""The vector that a method's classifier reads."""

from torch import Tensor, nn

from milbench.core import Aggregator, Bag, Output


def forward_with_embedding(model: Aggregator, bag: Bag) -> Output:
    """A method that states no embedding gets what its `classifier` was last given, if that is one vector."""
    seen: list[Tensor] = []
    classifier = getattr(model, "classifier", None)
    if not isinstance(classifier, nn.Module):
        return model(bag)
    with classifier.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs[:1])):
        output = model(bag)
    if output.embedding is None and seen and seen[-1].squeeze().ndim == 1:
        output.embedding = seen[-1].flatten()
    return output
