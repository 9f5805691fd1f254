"""What an aggregator takes and gives."""

from dataclasses import dataclass, field

from torch import Tensor


@dataclass(frozen=True, slots=True)
class Bag:
    """One slide's patches, or those of all of a patient's slides."""

    features: Tensor  # [N, in_dim]
    coords: Tensor | None = None  # [N, 2] as (x, y); None if not stored, or if the bag spans several slides

    def __post_init__(self) -> None:
        if self.features.ndim != 2 or self.features.shape[0] == 0:
            shape = list(self.features.shape)
            raise ValueError(f"A bag's features must be [patches, width] with a patch or more, not {shape}.")


@dataclass(slots=True)
class Output:
    """An aggregator's answer. Per-patch fields are in input order, and may be left out in training."""

    logits: Tensor  # [task.out_dim]
    scores: Tensor | None = None  # [N], higher for a patch that mattered more
    assignments: Tensor | None = None  # [N, clusters], each row summing to one
    embedding: Tensor | None = None  # the vector that the classifier reads
    extras: dict[str, Tensor] = field(default_factory=dict)  # whatever the method's own loss needs
