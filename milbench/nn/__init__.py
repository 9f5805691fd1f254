"""Layers that several aggregators share."""

from milbench.nn.attention import GatedAttention, attention_pool
from milbench.nn.blocks import map_blocks, recomputed
from milbench.nn.branch_linear import BranchLinear
from milbench.nn.class_branches import branch_scores
from milbench.nn.depthwise import depthwise
from milbench.nn.dot_product import attend
from milbench.nn.dropout import Dropout
from milbench.nn.few_queries import attend_few
from milbench.nn.init import xavier_normal
from milbench.nn.nystrom import NystromAttention, NystromBlock
from milbench.nn.precision import full_precision, widen
from milbench.nn.sizes import require_positive
from milbench.nn.token_conv import token_conv
from milbench.nn.ungated_attention import UngatedAttention

__all__ = [
    "BranchLinear",
    "Dropout",
    "GatedAttention",
    "NystromAttention",
    "NystromBlock",
    "UngatedAttention",
    "attend",
    "attend_few",
    "attention_pool",
    "branch_scores",
    "depthwise",
    "full_precision",
    "map_blocks",
    "recomputed",
    "require_positive",
    "token_conv",
    "widen",
    "xavier_normal",
]
