"""Clamped, routed SwiGLU, whose backward pass is one kernel."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from onnx_ops.schema.call import format_list
from onnx_ops.torch._operators import OPERATORS
from onnx_ops.torch._tensors import type_name
from onnx_ops.torch._training import refusal, require_kernel_type, wants_gradient

_GRADIENT = OPERATORS["swiglu_group_grad"]
_backward = _GRADIENT.overload


class SwiGLU(torch.nn.Module):
    """`silu(min(gate, c)) * clip(up, -c, c) * weight`, where `x` is `gate` and then `up`.

    `c` is `clamp_limit`, or 0 for no limit. The gradient exactly at the limit is 0.
    """

    def __init__(self, clamp_limit: float = 0.0) -> None:
        super().__init__()
        if not clamp_limit >= 0:
            raise refusal("SwiGLU", "attribute clamp_limit", "0 or more", f"{clamp_limit:g}")
        self.clamp_limit = float(clamp_limit)

    def extra_repr(self) -> str:
        return f"clamp_limit={self.clamp_limit}"

    def forward(
        self, x: Tensor, weight: Tensor | None = None, group_index: Tensor | None = None
    ) -> Tensor:
        """`x` is `[..., 2H]`, and the result `[..., H]` of the same type.

        `weight` is each row's routing weight, `[..., 1]`. `group_index` holds the number of rows in
        each group: rows past their sum are padding, whose results and gradients are 0.
        """
        _check(x, weight, group_index)
        if not wants_gradient(x, weight):
            return _forward(x, weight, group_index, self.clamp_limit)[0]
        y: Tensor = _SwiGLU.apply(x, weight, group_index, self.clamp_limit)
        return y


class _SwiGLU(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor | None, group_index: Tensor | None, limit: float
    ) -> Tensor:
        require_kernel_type("SwiGLU", "x", x, _GRADIENT.declaration)
        y, unweighted = _forward(x, weight, group_index, limit)
        # With the weighted output as `y_origin`, the weight's gradient would be times the weight.
        ctx.save_for_backward(x, weight, None if weight is None else unweighted, group_index)
        ctx.limit = limit
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_y: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, unweighted, group_index = ctx.saved_tensors
        routing = (None, None) if weight is None else (_rows(weight.float()), _rows(unweighted))
        grad_x, grad_weight = _backward(_rows(grad_y), _rows(x), *routing, group_index, ctx.limit)
        if weight is not None:
            grad_weight = _without_padding(grad_weight, group_index).view(weight.shape)
        return grad_x.view(x.shape), grad_weight, None, None


def _forward(
    x: Tensor, weight: Tensor | None, group_index: Tensor | None, limit: float
) -> tuple[Tensor, Tensor]:
    """The result, and the result before weighting."""
    half = x.shape[-1] // 2
    gate, up = x[..., :half], x[..., half:]
    if limit:
        y = functional.silu(gate.clamp(max=limit), inplace=True).mul_(up.clamp(-limit, limit))
    else:
        y = functional.silu(gate).mul_(up)
    y = _without_padding(y, group_index)
    return y if weight is None else y * _without_padding(weight, group_index).to(y.dtype), y


def _without_padding(tensor: Tensor, group_index: Tensor | None) -> Tensor:
    if group_index is None:
        return tensor
    rows = tensor.shape[:-1]
    numbers = torch.arange(rows.numel(), device=tensor.device).view(*rows, 1)
    return torch.where(numbers < group_index.sum(), tensor, 0)


def _rows(tensor: Tensor) -> Tensor:
    return tensor.flatten(0, -2) if tensor.dim() > 1 else tensor.unsqueeze(0)


def _check(x: Tensor, weight: Tensor | None, group_index: Tensor | None) -> None:
    if not x.dim() or not x.shape[-1] or x.shape[-1] % 2:
        expected = "shape [rows..., 2H] with H of at least 1"
        raise refusal("SwiGLU", "input x", expected, format_list(x.shape))
    if weight is not None and weight.shape != (*x.shape[:-1], 1):
        expected = f"shape [rows..., 1] with rows = {format_list(x.shape[:-1])} (from x)"
        raise refusal("SwiGLU", "input weight", expected, format_list(weight.shape))
    if group_index is not None and (
        group_index.dtype != torch.int64 or group_index.dim() != 1 or not group_index.shape[0]
    ):
        found = f"{type_name(group_index.dtype)}{format_list(group_index.shape)}"
        raise refusal("SwiGLU", "input group_index", "int64[G] with G of at least 1", found)
