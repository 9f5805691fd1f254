"""The one dataset that every method reads."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from milbench.core import Bag
from milbench.data.store import StoredSlide


class Standardisation(NamedTuple):
    mean: Tensor
    deviation: Tensor

    @classmethod
    def fit(cls, bags: Iterable[Bag]) -> Self:
        """Per channel, over all patches. A constant channel keeps its scale."""
        sizes, moments = [], []
        for bag in bags:
            sizes.append(len(bag.features))
            moments.append(torch.stack(torch.var_mean(bag.features.double(), 0, correction=0)))
        variances, means = torch.stack(moments).unbind(1)
        weights = means.new_tensor(sizes) / sum(sizes)
        mean = weights @ means
        deviation = (weights @ (variances + (means - mean) ** 2)).sqrt()
        return cls(mean.float(), deviation.where(deviation > 1e-7 * mean.abs() + 1e-30, 1).float())


@dataclass(frozen=True)
class BagDataset(Sequence[Bag]):
    """Each item is a fresh copy, so no method can change what a later epoch sees."""

    bags: Sequence[Sequence[StoredSlide]]
    device: str = "cpu"
    dtype: torch.dtype = torch.float32
    standardisation: Standardisation | None = None

    def __len__(self) -> int:
        return len(self.bags)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        slides = self.bags[index]
        single = len(slides) == 1
        features = slides[0].features if single else torch.cat([slide.features for slide in slides])
        if self.standardisation:
            features = (features.to(self.device) - self.standardisation.mean).div_(self.standardisation.deviation)
        # Coordinates from different slides share no frame.
        coords = slides[0].coords if single else None
        return Bag(
            features.to(self.device, self.dtype, copy=single and not self.standardisation),
            None if coords is None else coords.to(self.device, copy=True),
        )
