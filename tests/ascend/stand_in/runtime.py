"""Devices, memory and streams."""

import ctypes
import functools

import numpy as np

from tests.ascend.stand_in.libraries import export
from tests.ascend.stand_in.state import device, store

_ALIGNMENT = 512
_host_memory = {}

for _name, _parameters in {
    "aclInit": "char*",
    "aclFinalize": "",
    "aclrtDestroyEvent": "void*",
    "aclrtRecordEvent": "void* void*",
}.items():
    export(_parameters, name=_name)(lambda *arguments: None)

# Waiting for more than was asked is allowed.
for _name, _parameters in {
    "aclrtSynchronizeDevice": "",
    "aclrtSynchronizeEvent": "void*",
    "aclrtStreamWaitEvent": "void* void*",
}.items():
    export(_parameters, name=_name)(lambda *arguments: device.drain_all())


@functools.cache
def _text(text):
    return ctypes.create_string_buffer(text.encode())


@export(returns="void*")
def aclGetRecentErrMsg():
    message, device.message = device.message, None
    return message and ctypes.addressof(_text(message))


@export(returns="void*")
def aclrtGetSocName():
    return ctypes.addressof(_text(device.soc))


@export("void*")
def aclrtGetDeviceCount(count):
    store(count, ctypes.c_uint32, device.count)


@export("int32_t")
def aclrtSetDevice(number):
    assert 0 <= number < device.count
    device.selected.append(number)


@export("void*")
def aclrtGetDevice(number):
    store(number, ctypes.c_int32, device.selected[-1] if device.selected else 0)


def _allocate(blocks, result, size):
    block = np.full(size + _ALIGNMENT, 0xCD, np.uint8)
    block = block[-block.ctypes.data % _ALIGNMENT :][:size]
    blocks[block.ctypes.data] = block
    store(result, ctypes.c_void_p, block.ctypes.data)


@export("void* uint64_t int32_t")
def aclrtMalloc(result, size, policy):
    _allocate(device.memory, result, size)


@export("void* uint64_t")
def aclrtMallocHost(result, size):
    _allocate(_host_memory, result, size)


@export("void*")
def aclrtFree(address):
    device.memory.pop(address, None)


@export("void*")
def aclrtFreeHost(address):
    _host_memory.pop(address, None)


@export("void* uint64_t void* uint64_t int32_t")
def aclrtMemcpy(to, room, source, size, direction):
    assert size <= room
    if size:
        found = 2 * device.holds(source, size) + device.holds(to, size)
        assert direction == found, f"a copy in direction {found} was called {direction}"
        ctypes.memmove(to, source, size)


@export("void* uint64_t void* uint64_t int32_t void*")
def aclrtMemcpyAsync(to, room, source, size, direction, stream):
    device.queue(stream, lambda: aclrtMemcpy(to, room, source, size, direction))


@export("void* uint64_t int32_t uint64_t void*")
def aclrtMemsetAsync(to, room, value, size, stream):
    assert 0 < size <= room
    assert device.holds(to, size)
    device.queue(stream, lambda: ctypes.memset(to, value, size))


@export("void*")
def aclrtCreateStream(result):
    stream = max(device.streams, default=0) + 8
    device.streams[stream] = []
    store(result, ctypes.c_void_p, stream)


@export("void*")
def aclrtDestroyStream(stream):
    del device.streams[stream]


@export("void*")
def aclrtSynchronizeStream(stream):
    device.drain(stream)


@export("void*")
def aclrtCreateEvent(result):
    store(result, ctypes.c_void_p, 8)
