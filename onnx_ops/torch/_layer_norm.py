"""A residual add and LayerNorm, whose backward pass is one kernel."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from onnx_ops.torch._operators import OPERATORS
from onnx_ops.torch._training import require_kernel_type, wants_gradient

_GRADIENT = OPERATORS["add_layer_norm_grad"]
_backward = _GRADIENT.overload


class AddLayerNorm(torch.nn.LayerNorm):
    """`nn.LayerNorm` of a sum, with the same arguments and state dict.

    `forward(x1, x2)` returns the normalised sum, and the sum itself for the next residual.
    """

    def forward(self, x1: Tensor, x2: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        if not wants_gradient(x1, x2, self.weight, self.bias):
            total = x1 + x2
            return super().forward(total), total
        outputs: tuple[Tensor, Tensor] = _AddLayerNorm.apply(
            x1, x2, self.weight, self.bias, self.normalized_shape, self.eps
        )
        return outputs


class _AddLayerNorm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x1: Tensor,
        x2: Tensor,
        weight: Tensor | None,
        bias: Tensor | None,
        shape: tuple[int, ...],
        eps: float,
    ) -> tuple[Tensor, Tensor]:
        total = x1 + x2
        require_kernel_type("AddLayerNorm", "x1 + x2", total, _GRADIENT.declaration)
        gamma = total.new_ones(shape) if weight is None else weight
        y, mean, rstd = _layer_norm(total, gamma, bias, eps)
        ctx.save_for_backward(total, mean, rstd, gamma)
        ctx.set_materialize_grads(False)
        return y, total

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor | None, dsum: Tensor | None) -> tuple[Tensor | None, ...]:
        dx, dgamma, dbeta = dsum, None, None
        if dy is not None:
            total, mean, rstd, gamma = ctx.saved_tensors
            # The kernel adds its two inputs. Given the sum twice, and factors of 2 that cancel
            # exactly, it sees the rounded values that the forward pass saw, and reads one tensor.
            dy, gamma = dy.to(total.dtype), 2 * gamma.to(total.dtype)
            dx, dgamma, dbeta = _backward(dy, total, total, rstd / 2, mean * 2, gamma, dsum)
        grads = zip((dx, dx, dgamma, dbeta, None, None), ctx.needs_input_grad, strict=True)
        return tuple(grad if needed else None for grad, needed in grads)


def _layer_norm(
    x: Tensor, gamma: Tensor, beta: Tensor | None, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    """With float32 statistics, which PyTorch's CPU kernel gives only for float32 parameters."""
    dtype = torch.float32 if x.is_cpu else x.dtype
    gamma, beta = gamma.to(dtype), None if beta is None else beta.to(dtype)
    if torch.compiler.is_compiling():  # its decomposition would round them to the type of x
        y, mean, rstd = torch.native_layer_norm(x.to(dtype), gamma.shape, gamma, beta, eps)
        return y.to(x.dtype), mean, rstd
    return torch.native_layer_norm(x, gamma.shape, gamma, beta, eps)
