"""numpy arrays as the memory that onnxruntime and the kernels read, and back."""

from typing import Any, TypeAlias

import numpy as np
import onnx_ir as ir
import onnxruntime
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def is_numpy_native(dtype: ir.DataType) -> bool:
    """Whether onnxruntime's own `run` takes and returns the type. It knows none of `ml_dtypes`."""
    return dtype.numpy().type.__module__ == "numpy"


def address(array: Array) -> int:
    start: int = array.__array_interface__["data"][0]
    return start


def dense(array: Array) -> Array:
    """The array itself if it is aligned and row-major, or else a copy that is."""
    flags = array.flags
    return array if flags.c_contiguous and flags.aligned else array.copy(order="C")


def to_memory(array: Array, dtype: ir.DataType) -> Array:
    """ONNX's layout. `ml_dtypes` gives each small element a byte, where ONNX packs them."""
    if dtype.bitwidth >= 8:
        return dense(array)
    return np.frombuffer(ir.Tensor(array, dtype).tobytes(), np.uint8)


def from_memory(data: Array, dtype: ir.DataType, shape: tuple[int, ...]) -> Array:
    """The inverse of `to_memory`, from bytes. It copies only to unpack."""
    if dtype.bitwidth >= 8:
        return data.view(dtype.numpy()).reshape(shape)
    return ir.PackedTensor(data.reshape(-1), dtype, shape=ir.Shape(shape)).numpy()


def from_ort_value(value: onnxruntime.OrtValue) -> Array:
    dtype, shape = ir.DataType(value.element_type()), tuple(value.shape())
    if 0 in shape:
        return np.empty(shape, dtype.numpy())
    return from_memory(np.asarray(_Bytes(value)), dtype, shape)


class _Bytes:
    """Lets numpy view an OrtValue's memory, and keeps it alive meanwhile."""

    def __init__(self, value: onnxruntime.OrtValue) -> None:
        self._value = value
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (value.tensor_size_in_bytes(),),
            "data": (value.data_ptr(), False),
        }
