"""The gradient oracles against PyTorch's autograd of the forward passes, in float64.

Kernels and references are held to the oracles, so this shows that they compute true gradients.
"""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from tests.operators.tables import add_layer_norm_grad, rms_norm_grad_quant, swiglu_group_grad

SHAPES = [((5, 33), 1), ((2, 3, 17), 1), ((2, 3, 17), 2)]


def leaves(*shapes):
    generator = torch.Generator().manual_seed(0)
    return [
        torch.randn(s, generator=generator, dtype=torch.float64).requires_grad_() for s in shapes
    ]


def arrays(*tensors):
    return [tensor.detach().numpy() for tensor in tensors]


def assert_equal(expected, gradient):
    np.testing.assert_allclose(expected.unrounded.value, gradient.numpy(), rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize(("shape", "axes"), SHAPES)
def test_rms_norm(shape, axes):
    cols, over = shape[-axes:], tuple(range(-axes, 0))
    dy, x, gamma = leaves(shape, shape, cols)
    F.rms_norm(x, cols, gamma, eps=1e-3).backward(dy)
    rstd = (x.square().mean(over) + 1e-3).rsqrt()

    results = rms_norm_grad_quant.oracle(*arrays(dy, x, rstd, gamma), scales_x=0.25, offset_x=3)

    assert_equal(results["dx"], x.grad / 0.25 + 3)
    assert_equal(results["dgamma"], gamma.grad)


@pytest.mark.parametrize(("shape", "axes"), [*SHAPES, ((33,), 1)])
def test_add_layer_norm(shape, axes):
    cols, over = shape[-axes:], tuple(range(-axes, 0))
    dy, dsum, x1, x2, gamma, beta = leaves(*[shape] * 4, cols, cols)
    x = x1 + x2
    torch.autograd.backward([F.layer_norm(x, cols, gamma, beta, eps=1e-3), x], [dy, dsum])
    rstd = (x.var(over, correction=0) + 1e-3).rsqrt()

    results = add_layer_norm_grad.oracle(*arrays(dy, x1, x2, rstd, x.mean(over), gamma, dsum))

    for port, leaf in (("dx", x1), ("dx", x2), ("dgamma", gamma), ("dbeta", beta)):
        assert_equal(results[port], leaf.grad)


@pytest.mark.parametrize("limit", [0, 0.75])
@pytest.mark.parametrize("live", [6, 4])
def test_swiglu(limit, live):
    grad_y, x, weight = leaves((6, 33), (6, 66), (6, 1))
    gate, up = x.chunk(2, dim=-1)
    if limit:  # no value is at the limit, where PyTorch's versions disagree
        gate, up = gate.clamp(max=limit), up.clamp(-limit, limit)
    y_origin = F.silu(gate) * up
    (y_origin * weight).backward(grad_y)
    x.grad[live:] = 0

    results = swiglu_group_grad.oracle(
        *arrays(grad_y, x, weight, y_origin), group_index=[1, live - 1], clamp_limit=limit
    )

    assert_equal(results["grad_x"], x.grad)
    assert_equal(results["grad_weight"], weight.grad)
