"""Exports a Hugging Face decoder to ONNX, in each of the ways that people do."""

from pathlib import Path
from typing import Any

import onnx
import torch
from onnxruntime.transformers import optimizer
from transformers import DynamicCache

# The exporter and the opset of each spelling. `optimised` is `legacy` after onnxruntime's
# transformer optimiser.
SPELLINGS = {
    "dynamo-18": (True, 18),
    "dynamo-23": (True, 23),
    "legacy": (False, 18),
    "optimised": (False, 18),
}


class _FlatCache(torch.nn.Module):
    """ONNX has only tensors, so the cache goes in and out as a key and a value for each layer."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(
        self, input_ids: torch.Tensor, attention_mask: torch.Tensor, past: list[torch.Tensor]
    ) -> tuple[torch.Tensor, ...]:
        if not past:
            return (self.network(input_ids, attention_mask, use_cache=False).logits,)
        cache: Any = DynamicCache(zip(past[::2], past[1::2], strict=True))
        logits = self.network(input_ids, attention_mask, None, cache).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


def export(network: Any, path: Path, spelling: str, *, cache: bool = True) -> None:
    """The model maps `input_ids`, `attention_mask` and `past.*` to `logits` and `present.*`."""
    dynamo, opset = SPELLINGS[spelling]
    config = network.config
    layers = range(config.num_hidden_layers if cache else 0)
    parts = [f"{layer}.{part}" for layer in layers for part in ("key", "value")]
    width = getattr(config, "head_dim", config.hidden_size // config.num_attention_heads)
    batch, tokens, held = 2, 3, 5 if cache else 0
    shape = (batch, config.num_key_value_heads, held, width)
    example = (
        torch.ones(batch, tokens, dtype=torch.int64),
        torch.ones(batch, held + tokens, dtype=torch.int64),
        [torch.zeros(shape, dtype=network.dtype) for _ in parts],
    )
    axes = {
        "input_ids": {0: "batch", 1: "tokens"},
        "attention_mask": {0: "batch", 1: "total" if cache else "tokens"},
        **{f"past.{part}": {0: "batch", 2: "held"} for part in parts},
    }
    ids_axes, mask_axes, *past_axes = axes.values()
    torch.onnx.export(
        _FlatCache(network).eval(),
        example,
        path,
        input_names=list(axes),
        output_names=["logits", *(f"present.{part}" for part in parts)],
        opset_version=opset,
        dynamo=dynamo,
        dynamic_shapes=(ids_axes, mask_axes, past_axes) if dynamo else None,
        dynamic_axes=None if dynamo else axes,
        verbose=False,
    )
    if spelling == "optimised":
        optimised = optimizer.optimize_model(
            str(path), "gpt2", config.num_attention_heads, config.hidden_size, opt_level=0
        )
        optimised.topological_sort()
        onnx.save(optimised.model, path)
