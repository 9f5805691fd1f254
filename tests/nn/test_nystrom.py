import pytest
import torch

from milbench.nn import NystromAttention
from milbench.nn.pseudo_inverse import FORMED_STEPS_IN_BFLOAT16
from milbench.nn.segments import cut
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


def with_gradients(attention, tokens, run):
    """The output of `run(tokens)`, and the gradients of a fixed sum of it for the tokens and each weight."""
    tokens = tokens.clone().requires_grad_()
    output = run(tokens)
    probe = reference.seeded("probe", output.shape).to(output.dtype)
    return [output, *torch.autograd.grad(output, [tokens, *attention.parameters()], probe)]


@pytest.mark.parametrize("recompute", [False, True])
@pytest.mark.parametrize("length", [5, 12, 13, 230])
def test_gradients_equal_the_definition(length, recompute, monkeypatch):
    if recompute:
        monkeypatch.setattr("milbench.nn.nystrom.LARGEST_STORED_INPUT", 0)
        monkeypatch.setattr("milbench.nn.dot_product.STORED_SCORES", 0)
    attention, tokens = NystromAttention(6, 2, 3, 12).double(), torch.randn(length, 6, dtype=torch.float64)
    for actual, expected in (
        (attention, lambda tokens: by_definition(attention, tokens)),
        (lambda tokens: attention.first_token(tokens)[0], lambda tokens: by_definition(attention, tokens)[0]),
    ):
        torch.testing.assert_close(
            with_gradients(attention, tokens, actual),
            with_gradients(attention, tokens, expected),
            rtol=1e-8,
            atol=1e-10,
        )


def test_the_shapes_and_steps_of_bfloat16_are_exact_in_float64(monkeypatch):
    monkeypatch.setattr("milbench.nn.nystrom.cut", lambda n, m, _, **more: cut(n, m, torch.bfloat16, **more))
    monkeypatch.setattr("milbench.nn.pseudo_inverse._steps_to_form", lambda _: FORMED_STEPS_IN_BFLOAT16)
    attention = NystromAttention(6, 2, 3, 40).double()
    lengths = [1, 15, 16, 33, 40, 41, 47, 63, 81, 250]
    tokens = torch.randn(sum(lengths), 6, dtype=torch.float64)
    for sequence, packed in zip(tokens.split(lengths), attention(tokens, lengths).split(lengths), strict=True):
        expected = by_definition(attention, sequence)
        torch.testing.assert_close(packed, expected, rtol=1e-9, atol=1e-11)
        torch.testing.assert_close(attention(sequence), expected, rtol=1e-9, atol=1e-11)
        torch.testing.assert_close(attention.first_token(sequence)[0], expected[0], rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("length", [40, 200, 700])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 2e-2)])
def test_lower_precision_stays_close(length, dtype, tolerance):
    attention = NystromAttention(64, 4, 16, 192)
    tokens = torch.randn(length, 64, dtype=torch.float64) + 1
    for run in (attention, lambda tokens: attention.first_token(tokens)[0]):
        exact = with_gradients(attention.double(), tokens, run)
        mixed = torch.autocast("cpu", enabled=dtype == torch.bfloat16)
        rounded = with_gradients(attention.float(), tokens.to(dtype), mixed(run))
        for actual, expected in zip(rounded, exact, strict=True):
            assert (actual - expected).norm() < tolerance * expected.norm()


def test_bfloat16_gives_the_same_when_heads_take_turns(monkeypatch):
    attention, tokens = NystromAttention(64, 4, 16, 40).bfloat16(), torch.randn(90, 64).bfloat16()
    together = with_gradients(attention, tokens, attention)
    monkeypatch.setattr("milbench.nn.dot_product.STORED_SCORES", 0)
    for actual, expected in zip(with_gradients(attention, tokens, attention), together, strict=True):
        assert (actual - expected).norm() < 1e-2 * expected.norm()
