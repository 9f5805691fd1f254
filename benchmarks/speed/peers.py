"""What each method is measured against. Peers run as they are shipped: float32, default Adam, torch untouched."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torchmil import models

from benchmarks.speed import plain
from benchmarks.speed.common import WIDTH


def _embedding(dropout: float = 0.0) -> nn.Module:
    return plain.mlp(WIDTH, 512).append(nn.Dropout(dropout))


class _InstanceLoss(nn.Module):
    """torchmil 1.0.2's SVM loss raises once training has widened the margins, and its other loss at once."""

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        return nn.functional.cross_entropy(logits, targets.flatten().long())


def _clam(shape: tuple[int]) -> Any:
    model = models.CLAM_SB(shape, att_dim=256, k_sample=8, gated=True, feat_ext=_embedding(0.25))
    model.inst_loss_fn = _InstanceLoss()
    return model


TORCHMIL: dict[str, Callable[[tuple[int]], Any]] = {
    "abmil": lambda shape: models.ABMIL(shape, att_dim=256, gated=True, feat_ext=_embedding(0.25)),
    "clam_mb": _clam,
    "clam_sb": _clam,
    "dsmil": lambda shape: models.DSMIL(shape, att_dim=128, nonlinear_q=True),
    "dtfd": lambda shape: models.DTFDMIL(shape, att_dim=128, n_groups=4, distill_mode="afs", feat_ext=_embedding()),
    "transmil": lambda shape: models.TransMIL(shape, att_dim=512, n_heads=8, n_landmarks=256, dropout=0.1),
}
STAND_INS: dict[str, Callable[[int], nn.Module]] = {"dgrmil": plain.DGRMIL, "ptcmil": plain.PTCMIL}
PLAIN: dict[str, Callable[[int], nn.Module]] = {
    "acmil": plain.ACMIL,
    "ilra": plain.ILRA,
    "mambamil": plain.mambamil,
    "max": partial(plain.Pooling, mean=False),
    "mean": partial(plain.Pooling, mean=True),
    "panther": plain.PANTHER,
    "rrtmil": plain.RRTMIL,
    "wikg": plain.WiKG,
}


class Peer:
    def __init__(self, method: str, device: str) -> None:
        self.source = "torchmil" if method in TORCHMIL else "nystrom-attention" if method in STAND_INS else "plain"
        model: Any = TORCHMIL[method]((WIDTH,)) if method in TORCHMIL else (STAND_INS | PLAIN)[method](WIDTH)
        self.model = model.to(device)
        self.optimizer = torch.optim.Adam(self.model.parameters(), lr=2e-4, weight_decay=1e-5)

    def train(self, bag: Tensor, label: int) -> None:
        target = torch.tensor([label], device=bag.device)
        if self.source == "torchmil":
            loss: Any = sum(self.model.compute_loss(target, bag[None])[1].values())
        else:
            loss = nn.functional.cross_entropy(self.model(bag)[None], target)
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()

    @torch.no_grad()
    def score(self, bag: Tensor) -> float:
        """The log-odds of the second class."""
        return float(self.model(bag[None]) if self.source == "torchmil" else self.model(bag).diff())
