"""A bfloat16 decoder block with an int4 cache: exported from PyTorch, it decodes 32 steps."""

import ml_dtypes
import numpy as np
import torch
from torch import nn

import onnx_ops
import onnx_ops.torch as ops

BATCH, WIDTH, HEADS, STEPS = 2, 128, 4, 32
PARTS = ("codes", "scales", "offsets")


def read(codes, scales, offsets):
    """A cache as `[batch, heads, slots, head width]`."""
    rows = (ops.unpack_int4(codes) + offsets[0, ..., None]) * scales[0, ..., None]
    return rows.unflatten(-1, (HEADS, -1)).transpose(1, 2)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.gamma = nn.Parameter(torch.ones(WIDTH))
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.norm, self.swiglu = ops.AddLayerNorm(WIDTH), ops.SwiGLU()
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(2 * WIDTH, WIDTH)

    def forward(self, x, residual, position, keys, values):
        codes, _, residual, scale, _ = ops.add_rms_norm_dynamic_quant(x, residual, self.gamma)
        q, k, v = self.qkv((codes * scale[..., None]).to(x.dtype)).chunk(3, dim=-1)
        keys = ops.dynamic_quant_update_scatter_v2(k, position, *keys)
        values = ops.dynamic_quant_update_scatter_v2(v, position, *values)

        seen = torch.arange(STEPS) <= position[:, None, None, None]
        q = q.float().unflatten(-1, (HEADS, -1)).transpose(1, 2)
        mixed = nn.functional.scaled_dot_product_attention(q, read(*keys), read(*values), seen)
        x = self.out(mixed.transpose(1, 2).flatten(2).to(x.dtype))
        x, residual = self.norm(x, residual)
        return self.down(self.swiglu(self.up(x))), residual, keys, values


def empty_cache():
    codes = torch.zeros(BATCH, STEPS, WIDTH // 2, dtype=torch.uint8)
    return codes, torch.zeros(1, BATCH, STEPS), torch.zeros(1, BATCH, STEPS)


@torch.no_grad()
def main():
    """Returns each step's relative distance from PyTorch."""
    torch.manual_seed(0)
    block = Block().bfloat16().eval()
    tokens = torch.randn(STEPS, 2, BATCH, 1, WIDTH).bfloat16()
    positions = torch.arange(STEPS, dtype=torch.int32)[:, None].repeat(1, BATCH)
    caches = empty_cache(), empty_cache()

    names = [f"{cache}_{part}" for cache in ("key", "value") for part in PARTS]
    program = ops.export(
        block,
        (*tokens[0], positions[0], *caches),
        input_names=["x", "residual", "position", *names],
        output_names=["y", "new_residual", *(f"new_{name}" for name in names)],
    )
    onnx_ops.check(program.model_proto)
    keys, values = (onnx_ops.KVCache(BATCH, STEPS, WIDTH) for _ in range(2))
    session = onnx_ops.InferenceSession(program.model_proto)
    decoder = session.bind({"key_codes": keys, "value_codes": values})  # updated in place

    errors = []
    for token, position in zip(tokens, positions, strict=True):
        x, residual = token.float().numpy().astype(ml_dtypes.bfloat16)
        (y,) = decoder.run(["y"], {"x": x, "residual": residual, "position": position.numpy()})
        expected, _, *caches = block(*token, position, *caches)
        expected = expected.float().numpy()
        errors.append(np.linalg.norm(y - expected) / np.linalg.norm(expected))
    print(f"{STEPS} steps, {keys.nbytes + values.nbytes} bytes of cache")
    print(f"largest relative distance from PyTorch: {max(errors):.2%}")
    return errors


if __name__ == "__main__":
    main()
