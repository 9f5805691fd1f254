"""The prompts' initial values and their regulariser."""

import torch
from torch import Tensor, nn


def orthonormal_prompts(clusters: int, width: int) -> Tensor:
    drawn = nn.init.xavier_uniform_(torch.empty(clusters, width))
    basis, triangle = torch.linalg.qr(drawn.T)
    # With these signs QR equals Gram-Schmidt.
    return (basis * triangle.diagonal().sign()).T.contiguous()


def overlap(prompts: Tensor) -> Tensor:
    """How far the prompts are from orthonormal, in the Frobenius norm."""
    identity = torch.eye(len(prompts), dtype=prompts.dtype, device=prompts.device)
    return torch.linalg.vector_norm(prompts @ prompts.T - identity)
