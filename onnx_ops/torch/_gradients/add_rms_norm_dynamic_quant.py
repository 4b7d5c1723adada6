"""The residual stream keeps its gradient. Codes and scales have none."""

from collections.abc import Sequence
from typing import Any

import torch


def setup_context(ctx: Any, inputs: Sequence[Any], output: Sequence[torch.Tensor | None]) -> None:
    x1, x2, *_ = inputs
    residual = output[2] if x1.requires_grad or x2.requires_grad else None
    ctx.mark_non_differentiable(*(t for t in output if t is not None and t is not residual))
    ctx.set_materialize_grads(False)


def backward(ctx: Any, *grads: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
    _, _, grad_x, _, _ = grads
    return grad_x, grad_x, *[None] * (len(ctx.needs_input_grad) - 2)
