import pytest
import torch

from milbench.nn import NystromAttention
from tests import reference


def layer(variant):
    sizes = [variant["settings"][key] for key in ("in_dim", "heads", "head_dim", "landmarks")]
    return reference.load_weights(NystromAttention(*sizes), variant)


def by_definition(attention, tokens):
    """The layer as its paper states it, with every padding row and a formed pseudo-inverse."""
    m, heads = attention.landmarks, attention.heads
    padded = torch.nn.functional.pad(tokens, (0, 0, -len(tokens) % m, 0))
    q, k, v = attention.qkv(padded).view(len(padded), 3, heads, -1).permute(1, 2, 0, 3)
    q = q / attention.head_dim**0.5
    q_marks, k_marks = (rows.unflatten(1, (m, -1)).mean(2) for rows in (q, k))
    f, a, b = ((left @ right.mT).softmax(-1) for left, right in ((q, k_marks), (q_marks, k_marks), (q_marks, k)))
    z, eye = a.mT / a.sum(1).max(), torch.eye(m)
    for _ in range(6):
        z = z @ (13 * eye - a @ z @ (15 * eye - a @ z @ (7 * eye - a @ z))) / 4
    local = torch.nn.functional.conv2d(v, attention.value_conv.weight[:, None, :, None], padding=(16, 0), groups=heads)
    return attention.out((f @ z @ b @ v + local).transpose(0, 1).flatten(1))[-len(tokens) :]


@pytest.mark.parametrize(("variant", "case"), reference.cases("nystrom"))
def test_equals_the_package(variant, case):
    attention = layer(variant)
    tokens = reference.bag(variant, case).features.requires_grad_()
    output = attention(tokens)
    loss = (output * reference.seeded(f"probe{case['patches']}", output.shape)).sum()
    loss.backward()
    reference.assert_equal(output[0, :8], case["first_row_head"])
    reference.assert_equal(output[-1, :8], case["last_row_head"])
    reference.assert_equal(output.norm(), case["output_norm"])
    reference.assert_equal(loss, case["loss"])
    reference.assert_equal(tokens.grad.norm(), case["input_grad_norm"])
    reference.assert_gradient_norms(attention, case["grad_norms"])

    first, row = attention.first_token(tokens, with_attention=True)
    reference.assert_equal(first[:8], case["first_row_head"])
    reference.assert_equal(row[:8], case["patch_scores_head"])


@pytest.mark.parametrize("landmarks", [1, 2, 7, 12])
def test_every_length_equals_the_definition(landmarks):
    attention = NystromAttention(6, 2, 3, landmarks).double()
    for length in [*range(1, 62), 127, 128, 129, 161]:
        tokens = torch.randn(length, 6, dtype=torch.float64)
        expected = by_definition(attention, tokens)
        torch.testing.assert_close(attention(tokens), expected, rtol=1e-9, atol=1e-11)
        torch.testing.assert_close(attention.first_token(tokens)[0], expected[0], rtol=1e-9, atol=1e-11)


def test_packed_sequences_do_not_see_each_other():
    attention = NystromAttention(6, 2, 3, 140).double()
    lengths = [3, 140, 1, 141, 139, 60, 17, 300]
    tokens = torch.randn(sum(lengths), 6, dtype=torch.float64)
    alone = torch.cat([by_definition(attention, sequence) for sequence in tokens.split(lengths)])
    torch.testing.assert_close(attention(tokens, lengths), alone, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("length", [40, 200, 700])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 2e-2)])
def test_lower_precision_stays_close(length, dtype, tolerance):
    attention = NystromAttention(64, 4, 16, 192).double()
    tokens = torch.randn(length, 64, dtype=torch.float64) + 1
    exact = attention(tokens)
    with torch.autocast("cpu", enabled=dtype == torch.bfloat16):
        rounded = attention.float()(tokens.to(dtype))
        first, _ = attention.first_token(tokens.to(dtype))
    assert (rounded - exact).norm() < tolerance * exact.norm()
    assert (first - exact[0]).norm() < tolerance * exact[0].norm()
