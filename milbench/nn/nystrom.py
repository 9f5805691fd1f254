"""Nyström attention (Xiong et al., 2021), equal to the `nystrom-attention` package from 0.0.10 on.

The package puts zero rows in front of a sequence until `landmarks` divides its length, and masks none of
them. Identical zero landmarks are kept here as one, with a multiplicity. That is exact, and shrinks the
pseudo-inverse of a short sequence from `landmarks` rows to one more than it has tokens.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, pad

from milbench.nn.dot_product import attend
from milbench.nn.dropout import Dropout
from milbench.nn.precision import full_precision, widen
from milbench.nn.pseudo_inverse import apply_inverse
from milbench.nn.token_conv import token_conv

KERNEL_SIZE = 33
# Short sequences share a batch while padding adds less to n³ than this, the worth of a separate pass.
PADDING_ALLOWANCE = 48**3


class Landmarks(NamedTuple):
    """The kernel between query and key landmarks, for a batch of sequences."""

    matrix: Tensor  # R A R [batch * heads, m, m], with R the root of the multiplicities
    scale: Tensor  # the largest column sum of A over a sequence's heads [batch * heads, 1, 1]
    root: Tensor  # the diagonal of R [batch, 1, m, 1]


def landmark_kernel(queries: Tensor, keys: Tensor, multiplicity: Tensor) -> Landmarks:
    """Landmarks [batch, heads, m, width] with multiplicities [batch, m]. Call it in full precision."""
    weight = multiplicity[:, None, None, :]
    root = weight.sqrt()
    matrix = (widen(queries) @ widen(keys).mT + weight.log()).softmax(-1) * (root.mT / root)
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
        projected = self.qkv(tokens).view(len(tokens), 3, self.heads, self.head_dim)
        sequences = [projected] if lengths is None else projected.split(list(lengths))
        mixed: dict[int, Tensor] = {}
        for batch in self._batches([len(sequence) for sequence in sequences]):
            members = [sequences[index] for index in batch]
            short = len(members[0]) <= self.landmarks
            results = self._mix_short(members) if short else [self._mix_long(members[0])]
            mixed.update(zip(batch, results, strict=True))
        joined = mixed[0] if len(mixed) == 1 else torch.cat([mixed[index] for index in range(len(mixed))])
        return self.dropout(self.out(joined.flatten(1)))

    def first_token(self, tokens: Tensor, with_attention: bool = False) -> tuple[Tensor, Tensor | None]:
        """Row 0 of `forward`, without the work for the others, and its attention [n], averaged over heads."""
        to_query, to_keys_values = self.qkv.weight.split([self.out.in_features, 2 * self.out.in_features])
        # Queries are linear in the tokens, so only token 0 and the landmarks need projecting.
        asking = torch.cat([tokens[:1], self._segment_means(self._padded(tokens))])
        queries = linear(asking, to_query).view(-1, self.heads, self.head_dim) * self.head_dim**-0.5
        query, query_landmarks = queries.transpose(0, 1).split([1, len(asking) - 1], 1)
        projected = linear(tokens, to_keys_values).view(len(tokens), 2, self.heads, self.head_dim)
        keys, values = self._padded(projected).unbind(1)
        key_landmarks = self._segment_means(keys).transpose(0, 1)
        multiplicity, key_bias = self._multiplicities(len(tokens), keys)
        with full_precision(tokens):
            matrix, scale, root = landmark_kernel(query_landmarks[None], key_landmarks[None], multiplicity)
            to_landmarks = (widen(key_landmarks) @ widen(query).mT + multiplicity.T.log()).softmax(1)
            # The inverse of the transpose is the transpose of the inverse.
            weights = (apply_inverse(matrix.mT, scale, to_landmarks / root[0]) * root[0]).mT
        keys, values = keys.transpose(0, 1), values.transpose(0, 1)
        summaries = attend(query_landmarks, keys, values, key_bias)
        nearby = values[:, -len(tokens) :][:, : KERNEL_SIZE // 2 + 1]
        taps = self.value_conv.weight[:, None, KERNEL_SIZE // 2 :][..., : nearby.shape[1]]
        with full_precision(tokens):
            mixed = weights @ widen(summaries) + taps @ widen(nearby)
        output = self.dropout(self.out(mixed.flatten()))
        if not with_attention:
            return output, None
        scores = query_landmarks @ keys.mT
        to_tokens = (scores if key_bias is None else scores + key_bias).softmax(-1)
        return output, widen(weights @ to_tokens)[:, 0, -len(tokens) :].mean(0)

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
        """Every token is its own landmark, so the three attention matrices are one and the same."""
        lengths = [len(sequence) for sequence in sequences]
        size = min(max(lengths) + 1, self.landmarks)
        zeros = sequences[0].new_zeros(size - min(lengths), 3, self.heads, self.head_dim)
        pieces = [piece for sequence in sequences for piece in (zeros[: size - len(sequence)], sequence)]
        queries, keys, values = torch.cat(pieces).view(-1, size, 3, self.heads, self.head_dim).unbind(2)
        # However many zero rows a sequence gets here, together they stand for its empty landmarks.
        shares = [[(self.landmarks - n) / max(size - n, 1)] * (size - n) + [1.0] * n for n in lengths]
        with full_precision(values):
            values = widen(values)
            matrix, scale, _ = landmark_kernel(
                widen(queries).transpose(1, 2) * self.head_dim**-0.5,
                keys.transpose(1, 2),
                values.new_tensor(shares),
            )
            by_head = values.transpose(1, 2).flatten(0, 1)
            mixed = torch.bmm(matrix, apply_inverse(matrix, scale, torch.bmm(matrix, by_head)))
            mixed = mixed.view(-1, self.heads, size, self.head_dim).transpose(1, 2)
            mixed = mixed + token_conv(values, self.value_conv.weight)
        return mixed.to(zeros.dtype).flatten(0, 1).split([len(piece) for piece in pieces])[1::2]

    def _mix_long(self, sequence: Tensor) -> Tensor:
        padded = self._padded(sequence)
        multiplicity, key_bias = self._multiplicities(len(sequence), padded)
        query_landmarks, key_landmarks = self._segment_means(padded).permute(1, 2, 0, 3)[:2]
        query_landmarks, shrink = query_landmarks * self.head_dim**-0.5, self.head_dim**-0.5
        queries, keys, values = padded.permute(1, 2, 0, 3).contiguous().unbind()
        summaries = attend(query_landmarks, keys, values, key_bias)
        with full_precision(sequence):
            matrix, scale, root = landmark_kernel(query_landmarks[None], key_landmarks[None], multiplicity)
            summaries = apply_inverse(matrix, scale, widen(summaries) * root[0]) / root[0]
        landmark_bias = None if key_bias is None else multiplicity.log().to(keys.dtype)
        mixed = attend(queries, key_landmarks * shrink, summaries.to(keys.dtype), landmark_bias)
        return (mixed.transpose(0, 1) + token_conv(values.transpose(0, 1), self.value_conv.weight))[-len(sequence) :]

    def _segments(self, n: int) -> tuple[int, int]:
        """The tokens per landmark, and how many landmarks hold only padding."""
        length = -(-n // self.landmarks)
        return length, self.landmarks - -(-n // length)

    def _padded(self, rows: Tensor) -> Tensor:
        """With zero rows in front, those of all empty landmarks but one left out."""
        length, empty = self._segments(len(rows))
        zeros = (self.landmarks - max(empty - 1, 0)) * length - len(rows)
        return pad(rows, (0, 0) * (rows.ndim - 1) + (zeros, 0)) if zeros else rows

    def _segment_means(self, padded: Tensor) -> Tensor:
        return padded.unflatten(0, (-1, self._segments(len(padded))[0])).mean(1)

    def _multiplicities(self, n: int, padded: Tensor) -> tuple[Tensor, Tensor | None]:
        """How many landmarks each one stands for [1, m], and its logarithm for each padded token, if any is not 0."""
        length, empty = self._segments(n)
        multiplicity = widen(padded.new_ones(1, len(padded) // length))
        if empty <= 1:
            return multiplicity, None
        multiplicity[0, 0] = empty
        return multiplicity, multiplicity.log().repeat_interleave(length, 1).to(padded.dtype)


class NystromBlock(NystromAttention):
    """The attention after a LayerNorm. The caller adds the residual."""

    def __init__(self, width: int, heads: int, landmarks: int, dropout: float) -> None:
        super().__init__(width, heads, width // max(heads, 1), landmarks, dropout)
        self.norm = nn.LayerNorm(width)

    def forward(self, tokens: Tensor, lengths: Sequence[int] | None = None) -> Tensor:
        return super().forward(self.norm(tokens), lengths)

    def first_token(self, tokens: Tensor, with_attention: bool = False) -> tuple[Tensor, Tensor | None]:
        return super().first_token(self.norm(tokens), with_attention)
