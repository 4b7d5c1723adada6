"""Offsets past 2^31 elements. It takes some seconds for each operator, so `.ci/native` runs it.

Each tensor is a run of rows that share a few megabytes of memory, then the rows of a small case.
"""

import ctypes
import math
import mmap
import os

import numpy as np
import pytest
from onnx import helper

import onnx_ops
from tests.native.many_rows import WIDTH, narrow_cases, row_axes
from tests.operators import runtimes
from tests.operators.case import make_model, value_info
from tests.operators.comparison import assert_matches

LEADING_ROWS = 2**31 // WIDTH
_CHUNK = 1 << 22
_MAP_FIXED, _MAP_NORESERVE = 0x10, 0x4000

_mmap = ctypes.CDLL(None).mmap
_mmap.restype = ctypes.c_void_p
_mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]


def padded(data, leading_bytes):
    """`leading_bytes` of zeros, in which every chunk is the same memory, then the data."""
    flags = mmap.MAP_PRIVATE | _MAP_NORESERVE
    memory = np.frombuffer(mmap.mmap(-1, leading_bytes + len(data), flags), np.uint8)
    shared = os.memfd_create("chunk")
    os.ftruncate(shared, _CHUNK)
    protection, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED | mmap.MAP_POPULATE
    for start in range(memory.ctypes.data, memory.ctypes.data + leading_bytes, _CHUNK):
        assert _mmap(start, _CHUNK, protection, flags | _MAP_FIXED, shared, 0) == start
    os.close(shared)
    memory[leading_bytes:] = np.frombuffer(data, np.uint8)
    return memory


class Tensor:
    def __init__(self, name, array, row_axis):
        self.name, self.small, self.shape, self.start = name, array, list(array.shape), 0
        data = runtimes.to_bytes(array)
        if row_axis is not None:
            self.shape[row_axis] += LEADING_ROWS
            self.start = LEADING_ROWS * len(data) // array.shape[row_axis]
        self.memory = padded(data, self.start)

    def info(self):
        return value_info(self.name, self.small.dtype, self.shape)

    def bind(self, method):
        number = helper.np_dtype_to_tensor_dtype(self.small.dtype)
        method(self.name, "cpu", 0, number, self.shape, self.memory.ctypes.data)

    def last_rows(self):
        data = self.memory[self.start :].tobytes()
        return runtimes.from_bytes(data, self.small.dtype, self.small.shape)


@pytest.mark.parametrize("case", narrow_cases())
def test_the_last_rows_are_right(case):
    input_axes, output_axes = row_axes(case)
    inputs = [Tensor(port, array, input_axes.get(port)) for port, array in case.inputs.items()]
    outputs = [
        Tensor(f"{port}_out", np.ones(expected.shape, expected.dtype), output_axes.get(port))
        for port, expected in case.expected.items()
    ]
    assert math.prod(inputs[0].shape) > 2**31
    model = make_model([case.node()], [t.info() for t in inputs], [t.info() for t in outputs])
    session = runtimes.plain_session(model, onnx_ops.library_path(), threads=2)
    binding = session.io_binding()
    for tensor in inputs:
        tensor.bind(binding.bind_input)
    for tensor in outputs:
        tensor.bind(binding.bind_output)

    session.run_with_iobinding(binding)

    # The leading rows are zero, and add nothing to sums over rows.
    assert_matches(case, [tensor.last_rows() for tensor in outputs])
