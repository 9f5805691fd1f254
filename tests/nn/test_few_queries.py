import pytest
import torch
from torch import nn

from milbench.nn.few_queries import attend_few


@pytest.mark.parametrize("twice", [False, True])
@pytest.mark.parametrize("dropped", [False, True])
def test_equals_attention_over_projected_rows(twice, dropped):
    heads, queries, rows = 3, torch.randn(2, 12).double(), torch.randn(9, 5).double()
    first = (nn.Linear(5, 7).double(), nn.Linear(5, 7).double()) if twice else None
    key, value = (nn.Linear(7 if twice else 5, 12).double() for _ in range(2))
    mask = 2.0 * (torch.rand(heads, 2, 9) < 0.5) if dropped else torch.ones(heads, 2, 9)

    mixed, attention = attend_few(
        queries,
        rows,
        heads,
        key.weight,
        value.weight,
        value.bias,
        first_maps=first,
        dropout=(lambda weights: weights * mask.flatten(0, 1)) if dropped else None,
    )

    keys, values = (key(first[0](rows)), value(first[1](rows))) if twice else (key(rows), value(rows))
    q, k, v = (x.view(-1, heads, 4).transpose(0, 1) for x in (queries, keys, values))
    expected = (q @ k.mT / 2).softmax(-1)
    torch.testing.assert_close(attention, expected)
    torch.testing.assert_close(mixed, ((expected * mask) @ v).transpose(0, 1).flatten(1))
