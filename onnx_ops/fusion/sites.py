"""Chooses where our operators go. A site is one tensor and the linear layers that read it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import onnx_ir as ir

from onnx_ops.errors import Error
from onnx_ops.fusion.layers import Layer, find_layers, node_name
from onnx_ops.fusion.norms import ResidualNorm, find_norm, with_residual
from onnx_ops.fusion.report import Refusal, Skipped


@dataclass(frozen=True, eq=False)
class Site:
    layers: list[Layer]
    norm: ResidualNorm | None

    @property
    def input(self) -> ir.Value:
        return self.layers[0].input

    @property
    def width(self) -> int:
        return self.layers[0].width

    @property
    def operator(self) -> str:
        return "AddRmsNormDynamicQuant" if self.norm else "DynamicQuant"

    @property
    def dtype(self) -> ir.DataType:
        """The operator's type. bfloat16 has float32's range, so what fitted before still fits."""
        source = self.norm.add.inputs[0] if self.norm else self.layers[0].weight
        is_half = source is not None and source.dtype == ir.DataType.FLOAT16
        return ir.DataType.FLOAT16 if is_half else ir.DataType.BFLOAT16


def find_sites(model: ir.Model, exclude: Sequence[str]) -> tuple[list[Site], list[Skipped]]:
    groups, skipped = _group_layers(find_layers(model), exclude)
    sites = []
    taken: set[ir.Node] = set()
    for layers in groups:
        residual = None
        if norm := find_norm(layers[0].input):
            try:
                found = with_residual(norm, [layer.node for layer in layers], layers[0].width)
                if found.add in taken:
                    raise Refusal("its Add is fused with another norm")
                taken.add(found.add)
                residual = found
            except Refusal as refusal:
                skipped.append(Skipped("norm", node_name(norm.node), str(refusal)))
        sites.append(Site(layers, residual))
    return sites, skipped


def _group_layers(
    layers: list[Layer], exclude: Sequence[str]
) -> tuple[list[list[Layer]], list[Skipped]]:
    for pattern in exclude:
        if not any(layer.is_named(pattern) for layer in layers):
            example = f"names look like {layers[-1].name!r}" if layers else "the model has none"
            raise Error(f"cannot exclude {pattern!r}: it names no linear layer; {example}")
    groups = defaultdict(list)
    skipped = []
    for layer in layers:
        try:
            if any(map(layer.is_named, exclude)):
                raise Refusal("it is excluded")
            layer.check()
            groups[layer.node.graph, layer.input].append(layer)
        except Refusal as refusal:
            skipped.append(Skipped("layer", layer.name, str(refusal)))
    return list(groups.values()), skipped
