"""Matrix products on a CPU, for bags whose size changes at every step.

oneDNN has the fastest kernels, but compiles one for each new shape: up to 15 ms and 6 MB a product, and a cohort has
more shapes than its cache holds. So the axis that runs over the patches is cut into pieces of a few fixed lengths.
This replaces torch's own `mm`, to reach every method's forward and backward pass, a plugin's too.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

import torch
from torch import Tensor

SHORT = 16  # an axis up to this length is left as it is
BLOCK = 1024
LONGEST_PIECE = 4 * BLOCK


@contextmanager
def steady_products() -> Iterator[None]:
    with torch.library._scoped_library("aten", "IMPL") as library:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
            library.impl("mm", _mm, "CPU")
            library.impl("addmm", _addmm, "CPU")
        yield


@cache
def _onednn_wins_in_float32() -> bool:
    """MKL leaves AVX-512 unused on AMD's processors, and runs at half of oneDNN's speed there."""
    has = torch.cpu.get_capabilities()
    if "AMD" not in has.get("cpu_name", "") or not has.get("avx512_bf16") or has.get("amx_bf16"):
        return False
    # Should some release take up the permission to round, this product would show it.
    probe = torch.full((256, 256), 1 + 2**-20)
    return _through_onednn(probe, torch.eye(256)).equal(probe)


def _through_onednn(left: Tensor, right: Tensor) -> Tensor:
    """Allowing oneDNN to round is torch's only way to it. Without AMX it keeps full precision."""
    matmul: Any = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    outer, matmul.fp32_precision = matmul.fp32_precision, "bf16"
    try:
        return _in_pieces(left, right)
    finally:
        matmul.fp32_precision = outer


def _addmm(bias: Tensor, left: Tensor, right: Tensor, **scales: Any) -> Tensor:
    if scales:
        return torch.addmm(bias, left, right, **scales, out=left.new_empty(0))
    return _mm(left, right).add_(bias)


def _mm(left: Tensor, right: Tensor) -> Tensor:
    if left.ndim == right.ndim == 2 and left.shape[1] == right.shape[0]:
        if left.dtype == torch.bfloat16:
            return _in_pieces(left, right)
        if left.dtype == torch.float32 and min(*left.shape, right.shape[1]) > SHORT and _onednn_wins_in_float32():
            return _through_onednn(left, right)
    return _whole(left, right)


def _whole(left: Tensor, right: Tensor) -> Tensor:
    # With `out`, this is still torch's own kernel.
    return torch.mm(left, right, out=left.new_empty(0))


def _in_pieces(left: Tensor, right: Tensor) -> Tensor:
    shape = (*left.shape, right.shape[1])
    axis = _patch_axis(shape, left.stride(1) == 1)
    if axis is None:
        return _whole(left, right)
    if axis == 1:
        return _by_sums(left.T, right)
    return _by_rows(left, right) if axis == 0 else _by_rows(right.T, left.T).T.contiguous()


@lru_cache(4096)
def _patch_axis(shape: tuple[int, ...], by_rows: bool) -> int | None:
    """Which of a product's three axes to cut, if any. A wrong guess costs only time."""
    # Patches are the rows of a layer's input, and the inner axis of its weight's gradient.
    axis = 0 if by_rows else 1
    if shape[axis] <= SHORT:  # a few queries or branches, not the patches
        axis = max(range(3), key=lambda axis: (shape[axis] > SHORT and shape[axis] % 64 > 0, shape[axis]))
    length = shape[axis]
    return None if length <= SHORT or _lengths(length) == [_padded_length(length)] else axis


def _by_rows(left: Tensor, right: Tensor) -> Tensor:
    rows, columns = left.shape[0], right.shape[1]
    pieces = _cut(left)
    if len(pieces) == 1:
        return _whole(pieces[0], right).resize_(rows, columns)
    lengths = [piece.shape[0] for piece in pieces]
    result = left.new_empty(sum(lengths), columns)
    for piece, part in zip(pieces, result.split_with_sizes(lengths), strict=True):
        torch.mm(piece, right, out=part)
    return result.resize_(rows, columns)


def _by_sums(columns: Tensor, right: Tensor) -> Tensor:
    terms = (_whole(first.T, second) for first, second in zip(_cut(columns), _cut(right), strict=True))
    total = next(terms)
    for term in terms:
        total = total.float().add_(term)
    return total.to(right.dtype)


def _cut(rows: Tensor) -> list[Tensor]:
    """In pieces of the fixed lengths, the last one filled up with zeros."""
    length = rows.shape[0]
    pieces = [rows] if length < BLOCK else list(rows.split_with_sizes(_lengths(length)))
    last = pieces[-1].shape[0]
    if missing := _padded_length(last) - last:
        pieces[-1] = torch.cat([pieces[-1], rows.new_zeros(missing, rows.shape[1])])
    # A stride that grows with the bag would count as a new shape too.
    return pieces if rows.stride(1) == 1 else [piece.contiguous() for piece in pieces]


def _lengths(length: int) -> list[int]:
    longest, rest = divmod(length, LONGEST_PIECE)
    return [LONGEST_PIECE] * longest + [piece for piece in (rest - rest % BLOCK, rest % BLOCK) if piece]


def _padded_length(length: int) -> int:
    return length + -length % (SHORT if length <= 128 else 64)
