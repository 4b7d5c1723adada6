"""A small network trained twice from one start: with our modules, and in plain PyTorch."""

import torch
from torch import nn

import onnx_ops.torch as ops

WIDTH, LIMIT, STEPS = 64, 7.0, 100


class PlainAddLayerNorm(nn.LayerNorm):
    def forward(self, x1, x2):
        return super().forward(total := x1 + x2), total


def plain_swiglu(x, weight):
    gate, up = x.chunk(2, dim=-1)
    return nn.functional.silu(gate.clamp(max=LIMIT)) * up.clamp(-LIMIT, LIMIT) * weight


class Layer(nn.Module):
    def __init__(self, fused):
        super().__init__()
        self.norm = (ops.AddLayerNorm if fused else PlainAddLayerNorm)(WIDTH)
        self.swiglu = ops.SwiGLU(LIMIT) if fused else plain_swiglu
        self.router = nn.Linear(WIDTH, 1)
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(2 * WIDTH, WIDTH)

    def forward(self, x, residual):
        x, residual = self.norm(x, residual)
        return self.down(self.swiglu(self.up(x), self.router(x).sigmoid())), residual


def train(fused):
    """Returns the loss at each step."""
    torch.manual_seed(0)
    layers = nn.ModuleList(Layer(fused) for _ in range(2))
    optimizer = torch.optim.AdamW(layers.parameters(), lr=3e-3)
    losses = []
    for _ in range(STEPS):
        x = torch.randn(256, WIDTH)
        target = x * x.roll(1, dims=-1)
        state = x, torch.zeros_like(x)
        for layer in layers:
            state = layer(*state)
        loss = nn.functional.mse_loss(sum(state), target)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def main():
    ours, plain = train(fused=True), train(fused=False)
    for step in (*range(0, STEPS, 20), STEPS - 1):
        print(f"step {step:3}: loss {ours[step]:.5f}, plain PyTorch {plain[step]:.5f}")
    return ours, plain


if __name__ == "__main__":
    main()
