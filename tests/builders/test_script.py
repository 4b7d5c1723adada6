import onnx
import pytest
from onnxscript import evaluator, opset21, script
from onnxscript.onnx_types import FLOAT16, INT4

import onnx_ops
from onnx_ops.script import cann, type_number


@script(default_opset=opset21)
def norm(a: FLOAT16["N", 8], gamma: FLOAT16[8], beta: FLOAT16[8]) -> INT4["N", 8]:  # noqa: F821
    y, _y2, _x = cann.AddRmsNormDynamicQuant(
        a, a, gamma, None, None, beta, output_mask=[True, False], dst_type=type_number("int4")
    )
    return y


def test_a_script_becomes_a_valid_model():
    model = norm.to_model_proto()
    onnx_ops.check(model)
    onnx.checker.check_model(model, full_check=True)
    (node,) = model.graph.node
    assert list(node.input) == ["a", "a", "gamma", "", "", "beta"]
    values = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
    assert values == {"output_mask": [1, 0], "dst_type": 29}


def test_an_input_by_keyword_is_refused_rather_than_moved_to_another_port():
    with pytest.raises(TypeError, match="beta"):

        @script(default_opset=opset21)
        def misplaced(a, gamma, beta):
            y, _y2, _x = cann.AddRmsNormDynamicQuant(a, a, gamma, beta=beta)
            return y


def test_a_tracing_evaluator_gets_trimmed_inputs_and_numbered_types():
    class Recorder:
        def eval_op(self, op, args, kwargs):
            return op.domain, op.name, args, kwargs

    with evaluator.default_as(Recorder()):
        traced = cann.DynamicQuant("x", "smooth", dst_type="hifloat8")
    assert traced == ("ai.cann", "DynamicQuant", ("x", "smooth"), {"dst_type": 34})
