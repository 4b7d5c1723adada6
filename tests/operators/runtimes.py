"""Runs models on onnxruntime as it comes, with none of our session code in between."""

import ctypes

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper


def to_bytes(array):
    """As ONNX stores it: int4 is packed."""
    return numpy_helper.from_array(array).raw_data


def from_bytes(data, dtype, shape):
    number = helper.np_dtype_to_tensor_dtype(dtype)
    return numpy_helper.to_array(onnx.TensorProto(data_type=number, dims=shape, raw_data=data))


def plain_session(model, library=None, threads=1):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # failures are raised as well as logged
    if library:
        options.register_custom_ops_library(str(library))
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )


def run(session, feeds):
    """Like `session.run`, which can neither take nor return bfloat16, float8 or int4."""
    binding = session.io_binding()
    buffers = {name: np.frombuffer(to_bytes(a) or b"\0", np.uint8) for name, a in feeds.items()}
    for name, array in feeds.items():
        number = helper.np_dtype_to_tensor_dtype(array.dtype)
        binding.bind_input(name, "cpu", 0, number, array.shape, buffers[name].ctypes.data)
    for output in session.get_outputs():
        binding.bind_output(output.name)
    session.run_with_iobinding(binding)
    return [_array(value) for value in binding.get_outputs()]


def _array(value):
    size = value.tensor_size_in_bytes()
    data = ctypes.string_at(value.data_ptr(), size) if size else b""
    return from_bytes(data, helper.tensor_dtype_to_np_dtype(value.element_type()), value.shape())
