"""The CUDA target: onnxruntime's CUDA provider, and never the CPU in its place."""

from collections.abc import Iterator, Mapping
from typing import Any

import onnx
import onnx_ir as ir
import onnxruntime

from onnx_ops.errors import Error
from onnx_ops.passes.widening import widen
from onnx_ops.runtime import native
from onnx_ops.runtime.kernel_registry import KernelRegistry
from onnx_ops.runtime.targets import Finding
from onnx_ops.schema.declaration import DOMAIN

PROVIDER = "CUDAExecutionProvider"


class CudaTarget:
    def __init__(self, device_id: int) -> None:
        self._options = {"device_id": str(device_id)}

    def prepare(self, model: ir.Model) -> None:
        if missing := [finding.detail for finding in _requirements() if not finding.ok]:
            raise Error(f"the cuda target cannot run: {'; '.join(missing)}")
        widen(model, KernelRegistry(PROVIDER))

    def open(
        self, model: bytes, session_options: onnxruntime.SessionOptions
    ) -> onnxruntime.InferenceSession:
        providers = [(PROVIDER, self._options), "CPUExecutionProvider"]
        session = onnxruntime.InferenceSession(model, session_options, providers, enable_fallback=0)
        # When the provider's libraries do not load, onnxruntime only logs it.
        if PROVIDER not in session.get_providers():
            raise Error(f"{PROVIDER} did not start: it needs a GPU, its driver, CUDA and cuDNN")
        for part in session.get_provider_graph_assignment_info():
            for node in part.get_nodes():
                if node.domain == DOMAIN and part.ep_name != PROVIDER:
                    label = f"{node.op_type} node {node.name!r}"
                    raise Error(f"{label}: expected to run on {PROVIDER}, found {part.ep_name}")
        return session

    def diagnose(self) -> Iterator[Finding]:
        # These open sessions, through this module.
        from onnx_ops.runtime.self_test import compare, sample_calls
        from onnx_ops.runtime.session import InferenceSession

        def on_gpu(model: onnx.ModelProto) -> InferenceSession:
            return InferenceSession(model, "cuda", options=self._options)

        requirements = list(_requirements())
        yield from requirements
        if all(finding.ok for finding in requirements):
            for calls in sample_calls():
                yield compare(calls[0].declaration.name, calls, on_gpu, InferenceSession)


def make_target(options: Any) -> CudaTarget:
    options = options or {}
    if not isinstance(options, Mapping) or options.keys() - {"device_id"}:
        raise Error(f"the cuda target takes only the option device_id, found {options}")
    device_id = str(options.get("device_id", 0))
    if not device_id.isdecimal():
        raise Error(f"option device_id: expected 0 or more, found {device_id!r}")
    return CudaTarget(int(device_id))


def _requirements() -> Iterator[Finding]:
    built = native.has_kernels(native.Device.CUDA)
    advice = "this build has no CUDA kernels, so reinstall with -Ccmake.define.ONNX_OPS_CUDA=ON"
    yield Finding("CUDA kernels", built, "built in" if built else advice)
    available = PROVIDER in onnxruntime.get_available_providers()
    advice = f"this onnxruntime has no {PROVIDER}, so replace it with onnxruntime-gpu"
    yield Finding(PROVIDER, available, "available" if available else advice)
