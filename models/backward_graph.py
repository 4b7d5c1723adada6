"""A feed-forward block's backward pass as an ONNX graph, with the three gradient operators."""

import torch
from torch import nn
from torch.nn import functional

import onnx_ops
import onnx_ops.torch as ops

WIDTH, EPSILON = 64, 1e-5
STEP = 1 / 64  # what one int8 code of the input's gradient stands for


class Block(nn.Module):
    """RMSNorm, routed SwiGLU, then a residual add and LayerNorm, in plain PyTorch."""

    def __init__(self):
        super().__init__()
        self.rms, self.norm = nn.RMSNorm(WIDTH, EPSILON), nn.LayerNorm(WIDTH, EPSILON)
        self.up = nn.Linear(WIDTH, 4 * WIDTH, bias=False)
        self.down = nn.Linear(2 * WIDTH, WIDTH, bias=False)

    def forward(self, x, residual, routing):
        """The output, and the activations that the backward pass needs."""
        normed = self.rms(x)
        both = self.up(normed)
        gate, up = both.chunk(2, dim=-1)
        unweighted = functional.silu(gate) * up
        mixed = self.down(unweighted * routing)
        return self.norm(mixed + residual), (normed, both, unweighted, mixed)


class Backward(nn.Module):
    """Takes the output's gradient and the block's inputs, and recomputes the activations."""

    def __init__(self, block):
        super().__init__()
        self.block = block

    def forward(self, dy, x, residual, routing):
        block = self.block
        _, (normed, both, unweighted, mixed) = block(x, residual, routing)
        variance, mean = torch.var_mean(mixed + residual, dim=-1, correction=0, keepdim=True)
        d_sum, d_gamma, d_beta = ops.add_layer_norm_grad(
            dy, mixed, residual, (variance + EPSILON).rsqrt(), mean, block.norm.weight
        )
        # `y_origin` is the output before weighting, or the weight's gradient would be wrong.
        d_both, d_routing = ops.swiglu_group_grad(
            d_sum @ block.down.weight, both, weight=routing, y_origin=unweighted
        )
        rstd = (x.square().mean(dim=-1) + EPSILON).rsqrt()
        dx_codes, d_rms = ops.rms_norm_grad_quant(
            d_both @ block.up.weight, x, rstd, block.rms.weight, torch.tensor([STEP])
        )
        d_up, d_down = d_both.T @ normed, d_sum.T @ (unweighted * routing)
        return dx_codes * STEP, d_sum, d_routing, d_rms, d_gamma, d_beta, d_up, d_down


def sample(rows):
    return [*torch.randn(3, rows, WIDTH).unbind(), torch.rand(rows, 1)]


def main():
    """Returns the graph's gradients and autograd's, in pairs by name."""
    torch.manual_seed(0)
    block = Block()
    shapes = [{0: torch.export.Dim("rows")}] * 4
    program = ops.export(Backward(block).eval(), tuple(sample(4)), dynamic_shapes=shapes)
    onnx_ops.check(program.model_proto)

    dy, x, residual, routing = sample(37)
    leaves = {"x": x, "residual": residual, "routing": routing, **dict(block.named_parameters())}
    gradients = program(dy, x, residual, routing)  # runs in onnxruntime
    y, _ = block(x.requires_grad_(), residual.requires_grad_(), routing.requires_grad_())
    expected = torch.autograd.grad(y, list(leaves.values()), dy)
    pairs = dict(zip(leaves, zip(gradients, expected, strict=True), strict=True))
    for name, (ours, theirs) in pairs.items():
        print(f"{name:12} largest distance from autograd: {(ours - theirs).abs().max():.1e}")
    return pairs


if __name__ == "__main__":
    main()
