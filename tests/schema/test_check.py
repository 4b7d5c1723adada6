"""`onnx_ops.check` refuses what the specification refuses, and says where and why."""

import dataclasses
import math

import numpy as np
import pytest
from onnx import TensorProto, helper

import onnx_ops
from tests.operators import find_case, formats
from tests.operators.case import make_model, value_info

NORM, RMS, LAYER = "AddRmsNormDynamicQuant", "RmsNormGradQuant", "AddLayerNormGrad"
CACHE, SWIGLU, QUANT = "DynamicQuantUpdateScatterV2", "SwigluGroupGrad", "DynamicQuant"


def changed(operator, outputs=None, **changes):
    """The plain case. A port takes a shape, a type or None, and an attribute its value."""
    case = find_case(f"{operator}-plain")
    arrays = case.inputs
    for port in set(changes) & set(arrays):
        change, array = changes.pop(port), arrays.pop(port)
        if isinstance(change, str):
            arrays[port] = np.zeros(array.shape, formats.storage(change))
        elif change is not None:
            arrays[port] = np.zeros(change, array.dtype)
    outputs = outputs or case.outputs
    return dataclasses.replace(case, draw=lambda _: arrays, attributes=changes, outputs=outputs)


def model_of(*cases):
    """The nodes side by side. Their outputs go nowhere, so nothing is declared of them."""
    nodes, inputs = [], []
    for index, case in enumerate(cases):
        nodes.append(case.node(f"n{index}"))
        for names in (nodes[-1].input, nodes[-1].output):
            names[:] = [name and f"{name}_{index}" for name in names]
        inputs += [value_info(f"{p}_{index}", a.dtype, a.shape) for p, a in case.inputs.items()]
    return make_model(nodes, inputs, inputs[:1])


def problems(model):
    with pytest.raises(onnx_ops.ValidationError) as caught:
        onnx_ops.check(model)
    return caught.value.problems


RANK_9 = (1,) * 8 + (78,)
ODD = dict.fromkeys(("gamma", "smooth_scale1", "smooth_scale2", "beta"), (7,))

# The change, the port that is blamed, and parts of what was expected and of what was found.
REFUSALS = [
    (changed(NORM, x1="float32"), "input x1", "float16 or bfloat16", "float32"),
    (changed(NORM, beta="bfloat16"), "input beta", "float16 (as x1)", "bfloat16"),
    (changed(NORM, x2=(1, 78)), "input x2", "[3] (from x1)", "[1, 78]"),
    (changed(NORM, gamma=(77,)), "input gamma", "H = 78 (from x1)", "[77]"),
    (changed(NORM, gamma=None), "input gamma", "a tensor", "none"),
    (changed(NORM, x1=(78,), x2=(78,)), "input x1", "rank 2 to 8", "[78]"),
    (changed(NORM, x1=RANK_9, x2=RANK_9), "input x1", "rank 2 to 8", "1, 1, 78]"),
    (changed(NORM, x1=(3, 7), x2=(3, 7), dst_type=29, **ODD), "output y1", "even", "[3, 7]"),
    (changed(NORM, dst_type=TensorProto.INT8), "attribute dst_type", "CANN's numbering", "3"),
    (changed(NORM, smooth_scale1=None), "input smooth_scale1", "smooth_scale2", "none"),
    (changed(NORM, output_mask=[0, 0]), "attribute output_mask", "at least one", "[0, 0]"),
    (changed(NORM, output_mask=[1]), "attribute output_mask", "two", "[1]"),
    (changed(NORM, output_mask=[1, 1, 1]), "attribute output_mask", "two", "[1, 1, 1]"),
    (changed(NORM, output_mask=[1, 2]), "attribute output_mask", "0 or 1", "[1, 2]"),
    (changed(NORM, output_mask=[1, 0]), "input smooth_scale2", "branch off", "a tensor"),
    (changed(NORM, output_mask=[0, 1]), "input smooth_scale1", "branch off", "a tensor"),
    (changed(NORM, outputs=("y1", "scale1")), "output x", "a tensor", "none"),
    (changed(NORM, epsilon=1), "attribute epsilon", "FLOAT", "INT"),
    (changed(NORM, axis=1), "attributes", "epsilon", "axis"),
    (changed(RMS, quant_mode="dynamic"), "attribute quant_mode", "static", "dynamic"),
    (changed(RMS, div_mode=2), "attribute div_mode", "0 or 1", "2"),
    (changed(RMS, dst_type=29), "attribute dst_type", "2 (int8) or 34 (hifloat8)", "29"),
    (changed(RMS, gamma="bfloat16"), "input gamma", "float16 (as dy) or float32", "bfloat16"),
    (changed(RMS, rstd="float16"), "input rstd", "float32", "float16"),
    (changed(RMS, rstd=(3, 2)), "input rstd", "[rows..., 1...]", "[3, 2]"),
    (changed(RMS, gamma=(3, 78), rstd=()), "input gamma", "fewer axes", "[3, 78]"),
    (changed(RMS, scales_x=()), "input scales_x", "[1]", "[]"),
    (changed(RMS, offset_x="int64"), "input offset_x", "int32", "int64"),
    (changed(RMS, outputs=("dgamma",)), "output dx", "a tensor", "none"),
    (changed(LAYER, gamma="float32"), "input gamma", "float16", "float32"),
    (changed(LAYER, mean=(4, 1)), "input mean", "[3] (from dy)", "[4, 1]"),
    (changed(LAYER, dsum=(78,)), "input dsum", "[3] (from dy)", "[78]"),
    (changed(LAYER, gamma=()), "input gamma", "rank 1 to 8", "[]"),
    (changed(CACHE, x=(3, 2, 78)), "input x", "[B, 1, H]", "[3, 2, 78]"),
    (changed(CACHE, x=(3, 1, 7), var=(3, 4, 1, 7)), "input var", "even", "[3, 4, 1, 7]"),
    (changed(CACHE, x=(3, 1, 0), var=(3, 4, 1, 0)), "input x", "H of at least 1", "[3, 1, 0]"),
    (changed(CACHE, indices="int64"), "input indices", "int32", "int64"),
    (changed(CACHE, var="int8"), "input var", "int4", "int8"),
    (changed(CACHE, var_offset=(3, 5)), "input var_offset", "S = 4 (from var)", "[3, 5]"),
    (changed(CACHE, outputs=("var", "var_scale")), "output var_offset", "a tensor", "none"),
    (changed(SWIGLU, x=(5, 157)), "input x", "2H", "[5, 157]"),
    (changed(SWIGLU, grad_y=(5, 1, 1, 78)), "input grad_y", "rank 2 to 3", "[5, 1, 1, 78]"),
    (changed(SWIGLU, weight=(5,)), "input weight", "[rows..., 1]", "[5]"),
    (changed(SWIGLU, weight=None), "input weight", "y_origin", "none"),
    (changed(SWIGLU, y_origin=None), "input y_origin", "weight", "none"),
    (changed(SWIGLU, weight=None, y_origin=None), "output grad_weight", "weight", "a tensor"),
    (changed(SWIGLU, group_index=(0,)), "input group_index", "G of at least 1", "[0]"),
    (changed(SWIGLU, group_index="int32"), "input group_index", "int64", "int32"),
    (changed(SWIGLU, clamp_limit=-1.0), "attribute clamp_limit", "0 or more", "-1"),
    (changed(SWIGLU, clamp_limit=math.nan), "attribute clamp_limit", "0 or more", "nan"),
    (changed(QUANT, x=(6, 0), smooth_scales=(2, 0)), "input x", "H of at least 1", "[6, 0]"),
    (changed(QUANT, smooth_scales=None), "input smooth_scales", "group_index", "none"),
    (changed(QUANT, smooth_scales=(78,)), "input smooth_scales", "[E, H]", "[78]"),
    (changed(QUANT, group_index=None), "input smooth_scales", "[H]", "[2, 78]"),
    (changed(QUANT, group_index=(3,)), "input smooth_scales", "E = 3", "[2, 78]"),
    (
        changed(QUANT, group_index=(1025,), smooth_scales=(1025, 78)),
        "input smooth_scales",
        "at most 1024",
        "[1025, 78]",
    ),
]


@pytest.mark.parametrize(("case", "port", "expected", "found"), REFUSALS)
def test_refusal_names_the_node_the_port_and_both_sides(case, port, expected, found):
    first = problems(model_of(case))[0]
    assert (first.node, first.port) == (f"{case.operator.name} node 'n0'", port)
    assert expected in first.expected
    assert found in first.found


def test_every_problem_is_listed_once_and_the_model_is_left_alone():
    model = model_of(
        changed(NORM, gamma=(77,), beta="float32", dst_type=3),
        changed(LAYER),
        changed(SWIGLU, clamp_limit=-1.0, weight=(5, 2)),
    )
    before = model.SerializeToString()
    assert sorted((p.node.split()[-1], p.port) for p in problems(model)) == [
        ("'n0'", "attribute dst_type"),
        ("'n0'", "input beta"),
        ("'n0'", "input gamma"),
        ("'n2'", "attribute clamp_limit"),
        ("'n2'", "input weight"),
    ]
    assert model.SerializeToString() == before


def test_a_broken_node_does_not_hide_problems_downstream():
    model = model_of(changed(NORM, gamma=(77,)), changed(QUANT, smooth_scales=(2, 80)))
    model.graph.node[1].input[0] = "x_out_0"
    model.graph.node.append(helper.make_node("Add", ["x_out_0", "scale1_out_0"], ["sum"], "add"))
    norm, quant, standard = problems(model)
    assert (norm.port, quant.port) == ("input gamma", "input smooth_scales")
    assert "add" in standard.found


def test_a_wrong_declared_output_is_a_problem():
    model = find_case("DynamicQuant-plain").model()
    codes, scale = (info.type.tensor_type for info in model.graph.output)
    codes.elem_type, scale.shape.dim[0].dim_value = TensorProto.UINT8, 7
    assert [(p.port, p.expected, p.found) for p in problems(model)] == [
        ("output y", "type int8", "uint8"),
        ("output scale", "shape [6]", "[7]"),
    ]


def test_an_unknown_operator_and_a_wrong_version_are_problems():
    model = model_of(changed(QUANT))
    model.graph.node[0].op_type = "DynamicQuantV9"
    model.opset_import[1].version = 2
    assert {("opset import", "2"), ("operator", "'DynamicQuantV9'")} <= {
        (p.port, p.found) for p in problems(model)
    }


def test_too_many_inputs_are_a_problem_and_a_nameless_node_is_known_by_its_output():
    model = model_of(changed(QUANT))
    model.graph.node[0].name = ""
    model.graph.node[0].input.append("x_0")
    first = problems(model)[0]
    assert (first.node, first.port) == ("DynamicQuant node that writes 'y_out_0'", "inputs")
