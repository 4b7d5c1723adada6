"""The references, on two runtimes that know nothing of our domain."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import onnx_ops
from tests.operators import runtimes, semantic_cases
from tests.operators.comparison import assert_matches


@pytest.mark.parametrize("case", semantic_cases())
def test_lowered_model_matches_the_oracle(case):
    model = onnx_ops.lower(case.model())
    assert {node.domain for node in model.graph.node} == {""}
    onnx.checker.check_model(model, full_check=True)

    on_onnxruntime = runtimes.run(runtimes.plain_session(model), case.inputs)
    assert_matches(case, on_onnxruntime)

    with np.errstate(all="ignore"):
        on_onnx_reference = ReferenceEvaluator(model).run(None, case.inputs)
    assert_matches(case, on_onnx_reference)
