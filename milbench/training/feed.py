"""Brings a dataset's bags to a model."""

from dataclasses import replace

import torch
from torch import Tensor

from milbench.core import Aggregator, Output
from milbench.data.dataset import BagDataset


class Diverged(ArithmeticError):
    """The loss or a prediction is no longer a finite number."""


class Feed:
    """Runs a model on a dataset's bags in the trial's precision. A frozen first stage runs once per bag."""

    def __init__(self, model: Aggregator, bags: BagDataset, precision: str) -> None:
        self.model, self.device = model, bags.device
        self.encoded = self._encode(model, bags)
        # What follows a frozen stage is too small to gain from bfloat16.
        self.mixed = precision == "bfloat16" and not self.encoded
        bags = bags if self.encoded else bags.resident()
        self.bags = replace(bags, dtype=torch.bfloat16) if self.mixed else bags

    @staticmethod
    @torch.no_grad()
    def _encode(model: Aggregator, bags: BagDataset) -> list[Tensor]:
        model.eval()
        encoded = []
        for bag in bags:
            if (embedding := model.encode(bag)) is None:
                break
            encoded.append(embedding)
        return encoded

    def __len__(self) -> int:
        return len(self.bags)

    def precision(self) -> torch.autocast:
        return torch.autocast(self.device, torch.bfloat16, enabled=self.mixed)

    def forward(self, index: int) -> Output:
        return self.model.classify(self.encoded[index]) if self.encoded else self.model(self.bags[index])

    @torch.no_grad()
    def logits(self) -> Tensor:
        """[bags, out_dim] in evaluation mode, as float64 on the CPU."""
        self.model.eval()
        with self.precision():
            logits = torch.stack([self.forward(index).logits for index in range(len(self))]).cpu().double()
        if not logits.isfinite().all():
            raise Diverged("the model's logits are not finite; a lower train.lr or data.standardize may help")
        return logits
