"""Runs a session on the caller's own memory."""

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
import onnxruntime

from onnx_ops.errors import ValidationError
from onnx_ops.runtime import tensors
from onnx_ops.runtime.cache_ports import CachePorts
from onnx_ops.runtime.failures import RUNTIME_FAILURES, as_error
from onnx_ops.runtime.interface import Interface, refusal
from onnx_ops.runtime.kv_cache import OP_TYPE, KVCache

_CACHE_TYPES = (ir.DataType.INT4, ir.DataType.FLOAT, ir.DataType.FLOAT)


class Binding:
    """A session with its caches attached, as `InferenceSession.bind` returns it."""

    def __init__(
        self,
        session: onnxruntime.InferenceSession,
        interface: Interface,
        caches: Mapping[str, KVCache],
    ) -> None:
        self._session = session
        self._interface = interface
        self._caches = [(_ports(interface, name), cache) for name, cache in caches.items()]
        if len(set(caches.values())) < len(caches):
            raise refusal("inputs", "a KVCache of its own for each node", "one given twice")
        self._held = {name: cache for ports, cache in self._caches for name in ports.outputs}
        self._cache_inputs = {name for ports, _ in self._caches for name in ports.inputs}
        # Another device gets its copy of an input when it is bound, so each step must bind anew.
        self._on_host = session.get_providers() == ["CPUExecutionProvider"]
        self._lock = threading.Lock()
        self._start()

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: onnxruntime.RunOptions | None = None,
    ) -> list[Any]:
        """As the session's `run`, with no feeds for the caches. Their outputs are the caches."""
        names = self._interface.checked_outputs(output_names)
        feeds = self._interface.checked_feeds(input_feed, self._cache_inputs)
        fetched = [name for name in names if name not in self._held]
        with self._lock:
            ports = feeds.keys(), fetched
            # A binding remembers its ports, and would read inputs that are long gone.
            if self._last_ports and (self._last_ports != ports or not self._on_host):
                self._start()
            self._last_ports: object = ports
            undo = [_snapshot(cache, feeds.get(at.indices)) for at, cache in self._caches]
            try:
                results = self._run(fetched, feeds, run_options)
            except BaseException as error:
                for restore in undo:
                    restore()
                self._start()
                if isinstance(error, RUNTIME_FAILURES) and not isinstance(error, ValidationError):
                    raise as_error(str(error)) from error
                raise
        return [self._held[name] if name in self._held else results[name] for name in names]

    def _start(self) -> None:
        self._io = self._session.io_binding()
        self._last_ports = None
        for ports, cache in self._caches:
            batch, slots, width = cache.shape
            shapes = [cache.shape, (1, batch, slots), (1, batch, slots)]
            others = [(batch, slots, 1, width), (batch, slots), (batch, slots)]
            for i, part in enumerate((cache.packed, cache.scales, cache.offsets)):
                shape = shapes[i] if ports.ranks[i] == len(shapes[i]) else others[i]
                dtype, address = int(_CACHE_TYPES[i]), tensors.address(part)
                self._io.bind_input(ports.inputs[i], "cpu", 0, dtype, shape, address)
                self._io.bind_output(ports.outputs[i], "cpu", 0, dtype, shapes[i], address)

    def _run(
        self, fetched: list[str], feeds: dict[str, Any], options: onnxruntime.RunOptions | None
    ) -> dict[str, Any]:
        memory = [self._bind_input(name, value) for name, value in feeds.items()]
        for name in fetched:  # afresh, or this run would overwrite the last one's results
            self._io.bind_output(name)
        self._session.run_with_iobinding(self._io, options)
        if not fetched:
            return {}
        values = self._io.get_outputs()[len(self._held) :]
        results = dict(
            zip(dict.fromkeys(fetched), map(tensors.from_ort_value, values), strict=True)
        )
        for name in self._interface.passed_through.intersection(fetched):
            results[name] = results[name].copy()
        del memory
        return results

    def _bind_input(self, name: str, value: Any) -> object:
        """Returns what must stay alive during the run."""
        if name in self._cache_inputs:
            raise refusal(f"input {name}", "no feed, as a KVCache holds it", "a feed")
        if isinstance(value, onnxruntime.OrtValue):
            self._io.bind_ortvalue_input(name, value)
            return value
        if not isinstance(value, np.ndarray) or name not in self._interface.tensor_inputs:
            raise refusal(f"input {name}", "a numeric array", type(value).__name__)
        dtype = self._interface.tensor_inputs[name].dtype
        memory = tensors.to_memory(value, dtype)
        self._io.bind_input(name, "cpu", 0, int(dtype), value.shape, tensors.address(memory))
        return memory


def _ports(interface: Interface, name: str) -> CachePorts:
    if name not in interface.caches:
        raise refusal(f"input {name}", f"a KVCache only at the var of a {OP_TYPE} node", "one here")
    if obstacles := interface.caches[name].obstacles:
        raise ValidationError(obstacles)
    return interface.caches[name]


def _snapshot(cache: KVCache, indices: Any) -> Callable[[], None]:
    """Saves the slots that a step will write, and returns what puts them back."""
    batch, slots, _ = cache.shape
    if not isinstance(indices, np.ndarray) or indices.shape != (batch,) or not slots:
        return lambda: None
    # An index that names no slot writes nothing, so saving some other slot for it is harmless.
    where = np.arange(batch), indices % slots
    parts = cache.packed, cache.scales, cache.offsets
    saved = [part[where] for part in parts]

    def restore() -> None:
        for part, old in zip(parts, saved, strict=True):
            part[where] = old

    return restore
