import ml_dtypes
import numpy as np
import onnx
import pytest
from onnxscript import evaluator, opset21, script
from onnxscript.onnx_types import FLOAT16, INT4

import onnx_ops
from onnx_ops.script import cann, type_number


@script(default_opset=opset21)
def norm(a: FLOAT16["N", 8], gamma: FLOAT16[8], beta: FLOAT16[8]) -> INT4["N", 8]:  # noqa: F821
    y, _y2, _x, _scale1, _scale2 = cann.AddRmsNormDynamicQuant(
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


def test_a_script_called_on_arrays_computes():
    a = np.array([[1, -1] * 4], np.float16)
    beta = np.arange(8, dtype=np.float16)
    # With a gamma of 0 the row is beta, whose largest magnitude, 7, gives a scale of 1.
    codes = norm(a, np.zeros(8, np.float16), beta)
    assert (codes.dtype, codes.tolist()) == (ml_dtypes.int4, [list(range(8))])


def test_an_output_that_the_inputs_rule_out_is_not_returned():
    # At a gate of 0 the slope of silu is 1/2 and its value 0.
    grad_x = cann.SwigluGroupGrad(np.ones((1, 1), np.float32), np.array([[0, 4]], np.float32))
    np.testing.assert_allclose(grad_x.value, [[2, 0]], atol=1e-6)
