"""The one dataset that every method reads."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from milbench.core import Bag
from milbench.data.store import StoredSlide
from milbench.data.transfer import moved, room_for_features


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
    device_share: float = 1.0  # of the GPU's memory, where several trials run on one

    def __len__(self) -> int:
        return len(self.bags)

    def patches(self, index: int) -> int:
        return sum(len(slide.features) for slide in self.bags[index])

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        slides = self.bags[index]
        stored = [moved(slide.features, self.device) for slide in slides]
        features = stored[0] if len(slides) == 1 else torch.cat(stored)
        if self.standardisation:
            features = (features - self.standardisation.mean).div_(self.standardisation.deviation)
        elif features.dtype == torch.float16 and features.is_cpu:
            features = features.float()  # straight to bfloat16 takes four times as long
        # Coordinates from different slides share no frame.
        coords = slides[0].coords if len(slides) == 1 else None
        return Bag(
            features.to(self.dtype, copy=features is stored[0]),
            None if coords is None else moved(coords, self.device).clone(),
        )

    def resident(self) -> Self:
        """The same bags, kept on the GPU if they fit there. No number depends on whether they do."""
        tensors = (tensor for slides in self.bags for slide in slides for tensor in slide if tensor is not None)
        if sum(tensor.nbytes for tensor in tensors) > room_for_features(self.device, self.device_share):
            return self
        return replace(self, bags=[[slide.to(self.device) for slide in slides] for slides in self.bags])
