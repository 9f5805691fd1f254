"""Initialisation that several methods' authors use."""

from torch import nn


def xavier_normal(model: nn.Module) -> None:
    """Xavier-normal weights and zero biases in every linear layer."""
    for layer in model.modules():
        if isinstance(layer, nn.Linear):
            nn.init.xavier_normal_(layer.weight)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
