"""Holds a decoder's V in the int4 cache, which DynamicQuantUpdateScatterV2 updates in place.

Each head of each sequence is one of the operator's `B` rows, and so has its own scale. K stays in
float32, because it loses far more in four bits.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

import onnx_ops
from models.llm.decoder import Array, Decoder
from onnx_ops.passes.opsets import raise_opset

_FLOAT = ir.DataType.FLOAT
_FIRST_INT4_OPSET = 21


def convert(source: Path, target: Path) -> None:
    """Each `past.N.value` input becomes `cache.N`, and a further input names the slot to write."""
    onnx_ops.register_schemas()
    model = ir.load(source)
    raise_opset(model, _FIRST_INT4_OPSET)
    model.opset_imports[onnx_ops.DOMAIN] = onnx_ops.DOMAIN_VERSION
    model.graph.inputs.append(ir.val("slot", ir.DataType.INT32, ["rows"]))
    for layer in range(sum(str(v.name).endswith(".value") for v in model.graph.inputs)):
        _convert_layer(model.graph, layer)
    model.graph.sort()
    ir.save(model, target, external_data=f"{target.name}.data")


def _convert_layer(graph: ir.Graph, layer: int) -> None:
    ports = {value.name: value for value in (*graph.inputs, *graph.outputs)}
    past, present = ports[f"past.{layer}.value"], ports[f"present.{layer}.value"]
    concat = present.producer()
    assert concat is not None
    assert past.shape is not None
    width = past.shape[-1]
    assert isinstance(width, int)
    parts = [
        ("", ir.DataType.INT4, ["rows", "slots", width]),
        (".scale", _FLOAT, [1, "rows", "slots"]),
        (".offset", _FLOAT, [1, "rows", "slots"]),
    ]
    before, after = (
        [ir.val(f"{stem}.{layer}{part}", dtype, shape) for part, dtype, shape in parts]
        for stem in ("cache", "updated")
    )
    tape = ir.tape.Tape()

    def op(op_type: str, *inputs: Any, **attributes: Any) -> ir.Value:
        values = [op("Constant", value_ints=x) if isinstance(x, list) else x for x in inputs]
        output = ir.Value(name=f"cache.{layer}/{len(tape.nodes)}")
        return tape.op(op_type, values, attributes, name=output.name, output=output)

    row = op("Cast", op("Reshape", concat.inputs[-1], [-1, 1, width]), to=ir.DataType.BFLOAT16)
    tape.op_multi_out(
        "DynamicQuantUpdateScatterV2",
        [row, ports["slot"], *before],
        domain=onnx_ops.DOMAIN,
        outputs=after,
    )
    keys = ports[f"present.{layer}.key"]  # K has V's shape
    filled = ([0], op("Shape", keys, start=2, end=3), [1])
    codes = op("Slice", op("Cast", after[0], to=_FLOAT), *filled)
    scale, offset = (op("Slice", op("Transpose", v, perm=[1, 2, 0]), *filled) for v in after[1:])
    values = op("Reshape", op("Mul", op("Add", codes, offset), scale), op("Shape", keys))

    graph.extend(tape.nodes)
    graph.outputs.remove(present)
    graph.outputs.extend(after)
    present.replace_all_uses_with(values)
    graph.remove(concat, safe=True)
    past.replace_all_uses_with(ports[f"past.{layer}.key"])  # only its shape is still read
    graph.inputs.remove(past)
    graph.inputs.extend(before)


class Int4Decoder(Decoder):
    """Runs a converted model. The operator writes one slot a call, so prompts go token by token."""

    def __init__(self, path: Path, slots: int, threads: int | None = None) -> None:
        self._slots = slots
        super().__init__(path, threads)

    def start(self, batch: int) -> None:
        super().start(batch)
        _, heads, _, width = self.past["past.0.key"].shape
        self._rows = batch * heads
        self.caches = {
            f"cache.{layer}": onnx_ops.KVCache(self._rows, self._slots, width)
            for layer in range(len(self.past))
        }
        self._binding = self.session.bind(self.caches)

    def feed(self, tokens: Array) -> Array:
        steps = [Decoder.feed(self, column[:, None]) for column in tokens.T]
        return np.concatenate(steps, axis=1)

    def _run(self, inputs: dict[str, Array]) -> list[Any]:
        slot = np.full(self._rows, self.held, np.int32)
        return self._binding.run(self._outputs, {**inputs, "slot": slot})
