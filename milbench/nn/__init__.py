"""Layers that several aggregators share."""

from milbench.nn.attention import GatedAttention, attend, attention_pool
from milbench.nn.dropout import Dropout
from milbench.nn.init import xavier_normal
from milbench.nn.nystrom import NystromAttention, NystromBlock
from milbench.nn.precision import full_precision, widen
from milbench.nn.token_conv import token_conv

__all__ = [
    "Dropout",
    "GatedAttention",
    "NystromAttention",
    "NystromBlock",
    "attend",
    "attention_pool",
    "full_precision",
    "token_conv",
    "widen",
    "xavier_normal",
]
