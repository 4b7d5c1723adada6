"""The residual stream keeps its gradient. Codes and scales have none."""

from typing import Any

import torch
from torch import Tensor


def with_gradient(operator: Any, x1: Tensor, x2: Tensor, *rest: Any) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        y1, y2, x, scale1, scale2 = operator(x1, x2, *rest)
    if torch.is_grad_enabled() and (x1.requires_grad or x2.requires_grad):
        x = _Sum.apply(x1, x2, [x])
    return y1, y2, x, scale1, scale2


class _Sum(torch.autograd.Function):
    """Gives a sum that is already computed its history. In a list, it is not taken for an input."""

    @staticmethod
    def forward(ctx: Any, x1: Tensor, x2: Tensor, computed: list[Tensor]) -> Tensor:
        return computed[0]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        return grad, grad, None
