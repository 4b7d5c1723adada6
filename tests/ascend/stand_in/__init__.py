"""A stand-in for CANN's libraries, on host memory, written from their documented behaviour.

It shows what onnxruntime and our kernels ask of CANN, and nothing about an NPU. The libraries are
generated stubs that call the Python functions in this package.
"""

from tests.ascend.stand_in import aclnn, compilers, runtime
from tests.ascend.stand_in.libraries import build, connect
from tests.ascend.stand_in.state import device

__all__ = ["aclnn", "build", "compilers", "connect", "device", "runtime"]
