"""CANN's two ways to run standard nodes: a compiled graph, and one operator at a time."""

import ctypes
import itertools

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from tests.ascend.stand_in.libraries import export
from tests.ascend.stand_in.state import TYPES, Tensor, device, integers, store

COMPILER = "libacl_op_compiler.so"
_SINGLE_OPERATORS = {"Add": np.add, "Cast": np.copy, "Mul": np.multiply, "Neg": np.negative}
_models = {}
_model_numbers = itertools.count(1)


def _unsupported(*arguments):
    raise NotImplementedError("the provider imports this, but the stand-in does not have it")


for _name in """
    aclDataTypeSize aclGetDataBufferAddr aclGetTensorDescDimV2 aclGetTensorDescNumDims
    aclGetTensorDescSize aclSetTensorConst aclmdlExecute aclmdlGetDatasetBuffer
    aclmdlGetDatasetTensorDesc aclmdlLoadFromFile aclopSetAttrBool aclopSetAttrFloat
    aclopSetAttrListInt aclopSetAttrString""".split():  # noqa: SIM905
    export(name=_name)(_unsupported)

for _name in ("aclmdlCreateDesc", "aclmdlCreateDataset", "aclopCreateAttr"):
    export(returns="void*", name=_name)(lambda: device.new_handle([]))

for _name in ("mdlDestroyDesc", "mdlDestroyDataset", "opDestroyAttr"):
    export("void*", name=f"acl{_name}")(lambda handle: device.free_handle(handle) and None)

for _name in ("aclDestroyDataBuffer", "aclDestroyTensorDesc"):
    export("void*", name=_name)(lambda handle: device.free_handle(handle) and None)


class Gather(OpRun):
    """Stands in while shapes are found from made-up inputs, whose indices mean nothing."""

    op_domain = ""

    def _run(self, data, indices, axis=0):
        size = data.shape[axis]
        return (np.asarray(np.take(data, indices % size if size else indices, axis)),)


class Model:
    def __init__(self, shapes, proto):
        opset = next(entry.version for entry in proto.opset_import if entry.domain == "")
        assert 11 <= opset <= 18, f"CANN's parser does not take opset {opset}"
        assert not any(node.domain for node in proto.graph.node), "nor a custom node"
        sizes = dict(entry.rsplit(":", 1) if ":" in entry else (entry, "") for entry in shapes)
        types = {value.name: value.type.tensor_type.elem_type for value in proto.graph.input}
        self.inputs = {
            name: np.ones(
                [int(size) for size in text.split(",") if size],
                onnx.helper.tensor_dtype_to_np_dtype(types[name]),
            )
            for name, text in sizes.items()
        }
        with np.errstate(all="ignore"):
            self.outputs = ReferenceEvaluator(proto, new_ops=[Gather]).run(None, self.inputs)
        self.evaluator = ReferenceEvaluator(proto)

    def run(self, inputs, outputs):
        feeds = {
            name: Tensor(like.dtype.name, like.shape, address).read()
            for (name, like), address in zip(self.inputs.items(), inputs, strict=True)
        }
        with np.errstate(all="ignore"):
            results = self.evaluator.run(None, feeds)
        for like, result, address in zip(self.outputs, results, outputs, strict=True):
            Tensor(like.dtype.name, like.shape, address).write(result)


@export("char* char*")
def StandInGraphOption(name, value):
    device.graph_options[name.decode()] = value.decode()


@export("void* uint64_t void*")
def aclmdlLoadFromMem(data, size, result):
    shapes, _, serialized = ctypes.string_at(data, size).partition(b"\0")
    device.compiled.append(onnx.load_from_string(serialized))
    number = next(_model_numbers)
    _models[number] = Model(shapes.decode().split(";"), device.compiled[-1])
    store(result, ctypes.c_uint32, number)


@export("int32_t")
def aclmdlUnload(number):
    del _models[number]


@export("void* int32_t")
def aclmdlGetDesc(description, number):
    device.handles[description] = _models[number]


@export("void*", "uint64_t")
def aclmdlGetNumInputs(description):
    return len(device.handles[description].inputs)


@export("void*", "uint64_t")
def aclmdlGetNumOutputs(description):
    return len(device.handles[description].outputs)


@export("void* uint64_t", "uint64_t")
def aclmdlGetInputSizeByIndex(description, index):
    return list(device.handles[description].inputs.values())[index].nbytes


@export("void* uint64_t", "uint64_t")
def aclmdlGetOutputSizeByIndex(description, index):
    return device.handles[description].outputs[index].nbytes


class Dims(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char * 128),
        ("rank", ctypes.c_size_t),
        ("sizes", ctypes.c_int64 * 128),
    )


@export("void* uint64_t void*")
def aclmdlGetOutputDims(description, index, result):
    shape, dims = device.handles[description].outputs[index].shape, Dims.from_address(result)
    dims.rank, dims.sizes[: len(shape)] = len(shape), shape


@export("void* uint64_t", "void*")
def aclCreateDataBuffer(address, size):
    return device.new_handle(address)


@export("void* void*")
def aclmdlAddDatasetBuffer(dataset, buffer):
    device.handles[dataset].append(device.handles[buffer])


@export("int32_t void* void* void*")
def aclmdlExecuteAsync(number, inputs, outputs, stream):
    model, inputs, outputs = _models[number], device.handles[inputs], device.handles[outputs]
    device.queue(stream, lambda: model.run(inputs, outputs))


@export("int32_t char*", library=COMPILER)
def aclSetCompileopt(option, value):
    device.operator_options[option] = value.decode()


@export("int32_t int32_t void* int32_t", "void*")
def aclCreateTensorDesc(type, rank, dims, format):
    return device.new_handle((TYPES[type], integers(dims, rank)))


@export("void* char* int64_t")
def aclopSetAttrInt(attributes, name, value):
    assert name == b"dst_type"  # which the output's type repeats


@export("char* int32_t void* void* int32_t void* void* void* int32_t int32_t char* void*",
        library=COMPILER)  # fmt: skip
def aclopCompileAndExecute(name, *arguments):
    def tensors(count, descriptions, buffers):
        pairs = zip(integers(descriptions, count), integers(buffers, count), strict=True)
        return [Tensor(*device.handles[kind], device.handles[data]) for kind, data in pairs]

    def work():
        result = function(*(tensor.read() for tensor in inputs))
        output.write(result.astype(output.type))

    inputs, (output,) = tensors(*arguments[:3]), tensors(*arguments[3:6])
    function = _SINGLE_OPERATORS[name.decode()]
    device.single_operators.append(name.decode())
    device.queue(arguments[-1], work)
