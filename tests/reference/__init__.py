"""Compares an aggregator with the figures that its authors' code gives on seeded weights."""

import copy
import json
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch

import milbench
from milbench import Bag, Classification, Target


def seeded(name, shape, scale=1, offset=0):
    return torch.from_numpy(offset + scale * np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape))


def read(method):
    return json.loads((Path(__file__).parent / f"{method}.json").read_text())


def variants(method):
    """By name, each with complete `settings`, `weights` and `cases`. The top level is called "main"."""
    top = read(method)
    return {"main": top} | {
        variant["name"]: top | variant | {"settings": top["settings"] | variant["settings"]}
        for variant in top.get("variants", [])
    }


def cases(method, skip=()):
    """Pytest parameters (variant, case)."""
    return [
        pytest.param(variant, case, id=f"{name}-{index}-{case.get('patches')}")
        for name, variant in variants(method).items()
        if name not in skip
        for index, case in enumerate(variant["cases"])
    ]


def load_weights(model, variant, rename=str):
    """Strict: the model has exactly the reference's weights, once `rename` has turned their names into ours."""
    weights = {rename(w["name"]): seeded(w["name"], w["shape"], w["scale"], w["offset"]) for w in variant["weights"]}
    model.double().load_state_dict(weights)
    return model


def build(method, variant, keys=(), rename=str, **settings):
    """In float64 and evaluation mode, with the reference's settings named by `keys` and any further ones."""
    given = variant["settings"]
    settings = {key: given[key] for key in keys} | settings
    model = milbench.create(method, in_dim=given["in_dim"], task=Classification(given["classes"]), **settings)
    return load_weights(model, variant, rename).eval()


def bag(variant, case, device="cpu"):
    return Bag(seeded(f"bag{case['patches']}", [case["patches"], variant["settings"]["in_dim"]]).to(device))


def assert_equal(actual, expected, what=""):
    actual = actual.numpy(force=True) if isinstance(actual, torch.Tensor) else actual
    np.testing.assert_allclose(actual, expected, rtol=1e-7, atol=1e-10, err_msg=what)


def assert_gradient_norms(model, expected, rename=str):
    norms = {name: 0.0 if p.grad is None else p.grad.norm().item() for name, p in model.named_parameters()}
    assert norms.keys() <= {rename(name) for name in expected}
    for name, norm in expected.items():
        assert_equal(norms.get(rename(name), 0.0), norm, name)


def check_step(model, variant, case, rename=str):
    """Logits, the whole loss and every gradient norm, on the CPU and on any GPU. Gives the CPU's output and terms."""
    if torch.cuda.is_available():
        _check_step_on("cuda", copy.deepcopy(model).cuda(), variant, case, rename)
    return _check_step_on("cpu", model, variant, case, rename)


def _check_step_on(device, model, variant, case, rename):
    model.zero_grad()
    output = model(bag(variant, case, device))
    terms = model.loss(output, Target(Classification(variant["settings"]["classes"]), case["label"]))
    loss = sum(terms.values())
    loss.backward()
    assert_equal(output.logits, case["logits"], "logits")
    assert_equal(loss, case["loss"], "loss")
    assert_gradient_norms(model, case["grad_norms"], rename)
    return output, terms


def check_scores(output, case):
    assert output.scores.shape == (case["patches"],)
    assert_equal(output.scores[:8], case["patch_scores_head"], "patch scores")
