"""Nyström attention (Xiong et al., 2021), equal to the `nystrom-attention` package from 0.0.10 on."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from milbench.nn.blocks import recomputed
from milbench.nn.dot_product import attend, blend_attention
from milbench.nn.dropout import Dropout
from milbench.nn.precision import full_precision, widen
from milbench.nn.pseudo_inverse import apply_inverse, round_trip
from milbench.nn.segments import cut
from milbench.nn.token_conv import token_conv

KERNEL_SIZE = 33
# Short sequences share a batch while padding adds less to n³ than this, the worth of a separate pass.
PADDING_ALLOWANCE = 48**3
# With more bytes of tokens than this, the backward pass computes the heads again instead of storing their parts.
LARGEST_STORED_INPUT = 2**26


class Landmarks(NamedTuple):
    """The kernel between query and key landmarks, for a batch of sequences."""

    matrix: Tensor  # R A R [batch * heads, m, m], with R the root of the multiplicities
    scale: Tensor  # the largest column sum of A over a sequence's heads [batch * heads, 1, 1]
    root: Tensor  # the diagonal of R [batch, 1, m, 1]


def landmark_kernel(queries: Tensor, keys: Tensor, multiplicity: Tensor) -> Landmarks:
    """Landmarks [batch, heads, m, width] with multiplicities [batch, m]. Call it in full precision."""
    weight = multiplicity[:, None, None, :]
    root = weight.sqrt()
    matrix = (queries @ keys.mT + weight.log()).softmax(-1) * (root.mT / root)
    scale = ((root @ matrix) / root).amax((1, 2, 3), keepdim=True).expand(-1, matrix.shape[1], 1, 1)
    return Landmarks(matrix.flatten(0, 1), scale.flatten(0, 1), root.mT)


class NystromAttention(nn.Module):
    def __init__(self, width: int, heads: int, head_dim: int, landmarks: int, dropout: float = 0.0) -> None:
        super().__init__()
        if min(heads, head_dim, landmarks) < 1:
            raise ValueError("heads must be from 1 to the width, and landmarks 1 or more")
        self.heads, self.head_dim, self.landmarks = heads, head_dim, landmarks
        self.qkv = nn.Linear(width, 3 * heads * head_dim, bias=False)
        self.value_conv = nn.Linear(KERNEL_SIZE, heads, bias=False)  # only holds the kernels, one per head
        self.out = nn.Linear(heads * head_dim, width)
        self.dropout = Dropout(dropout)

    def forward(self, tokens: Tensor, lengths: Sequence[int] | None = None) -> Tensor:
        """Tokens [n, width]; with `lengths`, several sequences end to end, each attending only to itself."""
        mix = partial(self._mix, lengths=lengths)
        return self.dropout(self.out(recomputed(mix, tokens) if tokens.nbytes > LARGEST_STORED_INPUT else mix(tokens)))

    def first_token(self, tokens: Tensor, with_attention: bool = False) -> tuple[Tensor, Tensor | None]:
        """Row 0 of `forward`, without the work for the others, and its attention [n], averaged over heads."""
        to_queries, to_keys, to_values = self.qkv.weight.chunk(3)
        keys = linear(tokens, to_keys).view(-1, self.heads, self.head_dim)
        segments = cut(len(tokens), self.landmarks, keys.dtype)
        keys, padded = segments.pad(keys.transpose(0, 1), 1), segments.pad(tokens)
        # Queries are linear in the tokens, so only token 0 and the landmarks need projecting.
        asking = linear(torch.cat([tokens[:1], segments.means(padded)]), to_queries) * self.head_dim**-0.5
        query, query_landmarks = asking.view(-1, self.heads, self.head_dim).transpose(0, 1).split([1, segments.kept], 1)
        key_landmarks, multiplicity = segments.means(keys), segments.multiplicity(keys)
        with full_precision(tokens):
            matrix, scale, root = landmark_kernel(query_landmarks[None], key_landmarks[None], multiplicity)
            to_landmarks = (query @ key_landmarks.mT + multiplicity.log()).softmax(-1).mT
            # The inverse of the transpose is the transpose of the inverse.
            weights = apply_inverse(matrix.mT, scale, (to_landmarks / root[0]).to(keys.dtype)) * root[0]
        attention = blend_attention(query_landmarks, keys, weights.mT, segments.bias(keys)).squeeze(1)
        # So are values: each head pools the tokens, by attention and by convolution, and projects one row.
        taps = self.value_conv.weight[:, KERNEL_SIZE // 2 :][:, : len(tokens)]
        attended = attention @ padded
        with full_precision(tokens):
            pooled = torch.addmm(widen(attended), taps, widen(tokens[: taps.shape[1]]))
            mixed = to_values.view(self.heads, self.head_dim, -1) @ pooled[..., None]
        output = self.dropout(self.out(mixed.flatten()))
        return output, widen(attention[:, -len(tokens) :]).mean(0) if with_attention else None

    def _mix(self, tokens: Tensor, lengths: Sequence[int] | None) -> Tensor:
        projected = self.qkv(tokens).view(len(tokens), 3, self.heads, self.head_dim)
        sequences = [projected] if lengths is None else projected.split(list(lengths))
        mixed: dict[int, Tensor] = {}
        with full_precision(tokens):
            for batch in self._batches([len(sequence) for sequence in sequences]):
                members = [sequences[index] for index in batch]
                short = len(members[0]) <= self.landmarks
                results = self._mix_short(members) if short else [self._mix_long(members[0])]
                mixed.update(zip(batch, results, strict=True))
        joined = mixed[0] if len(mixed) == 1 else torch.cat([mixed[index] for index in range(len(mixed))])
        return joined.flatten(1)

    def _batches(self, lengths: Sequence[int]) -> list[list[int]]:
        batches: list[list[int]] = []
        longest = self.landmarks + 1
        for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
            if longest <= self.landmarks and longest**3 - lengths[index] ** 3 <= PADDING_ALLOWANCE:
                batches[-1].append(index)
            else:
                batches.append([index])
                longest = lengths[index]
        return batches

    def _mix_short(self, sequences: Sequence[Tensor]) -> Sequence[Tensor]:
        """Longest first. Every token is its own landmark, so the three attention matrices are one and the same."""
        first = sequences[0]
        cuts = [cut(len(sequence), self.landmarks, first.dtype, at_least=len(first) + 1) for sequence in sequences]
        size = cuts[0].kept
        zeros = first.new_zeros(cuts[-1].empty, 3, self.heads, self.head_dim)
        pieces = [piece for sequence in sequences for piece in (zeros[: size - len(sequence)], sequence)]
        queries, keys, values = torch.cat(pieces).view(-1, size, 3, self.heads, self.head_dim).unbind(2)
        nearby = token_conv(values, self.value_conv.weight)
        queries, keys, values = (rows.transpose(1, 2) for rows in (queries * self.head_dim**-0.5, keys, values))
        matrix, scale, _ = landmark_kernel(queries, keys, torch.cat([each.multiplicity(first) for each in cuts]))
        mixed = torch.bmm(matrix.to(first.dtype), round_trip(matrix, scale, values.flatten(0, 1)))
        mixed = mixed.view(values.shape).transpose(1, 2) + nearby
        return mixed.flatten(0, 1).split([len(piece) for piece in pieces])[1::2]

    def _mix_long(self, sequence: Tensor) -> Tensor:
        segments, shrink = cut(len(sequence), self.landmarks, sequence.dtype), self.head_dim**-0.5
        queries, keys, values = sequence.unbind(1)
        queries, keys = segments.pad(queries.transpose(0, 1), 1), segments.pad(keys.transpose(0, 1), 1)
        values = segments.pad(values)
        query_landmarks, key_landmarks = segments.means(queries) * shrink, segments.means(keys)
        matrix, scale, root = landmark_kernel(query_landmarks[None], key_landmarks[None], segments.multiplicity(keys))
        summaries = attend(query_landmarks, keys, values.transpose(0, 1), segments.bias(keys))
        summaries = apply_inverse(matrix, scale, (summaries * root[0]).to(keys.dtype)) / root[0]
        mixed = attend(queries, key_landmarks * shrink, summaries.to(keys.dtype), segments.bias(key_landmarks))
        mixed = token_conv(values, self.value_conv.weight) + mixed.transpose(0, 1)
        return mixed.split([len(mixed) - len(sequence), len(sequence)])[1]


class NystromBlock(NystromAttention):
    """The attention after a LayerNorm. The caller adds the residual."""

    def __init__(self, width: int, heads: int, landmarks: int, dropout: float) -> None:
        super().__init__(width, heads, width // max(heads, 1), landmarks, dropout)
        self.norm = nn.LayerNorm(width)

    def forward(self, tokens: Tensor, lengths: Sequence[int] | None = None) -> Tensor:
        return super().forward(self.norm(tokens), lengths)

    def first_token(self, tokens: Tensor, with_attention: bool = False) -> tuple[Tensor, Tensor | None]:
        return super().first_token(self.norm(tokens), with_attention)
