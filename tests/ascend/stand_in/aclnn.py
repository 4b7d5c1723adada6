"""The fused operators, with their documented signatures and traps. Our oracles compute."""

import ctypes

import numpy as np

from tests.ascend.stand_in.libraries import export
from tests.ascend.stand_in.state import TYPES, Tensor, device, integers, store
from tests.operators import formats
from tests.operators.tables import (
    add_layer_norm_grad,
    add_rms_norm_dynamic_quant,
    dynamic_quant,
    rms_norm_grad_quant,
    swiglu_group_grad,
)

BASE = "libnnopbase.so"
OPERATORS = "libopapi_nn.so"
_FORMAT_ND = 2


@export("void* uint64_t int32_t void* int64_t int32_t void* uint64_t void*", "void*", BASE)
def aclCreateTensor(dims, rank, type, strides, offset, format, storage, storage_rank, data):
    shape = integers(dims, rank)
    assert (offset, format, integers(storage, storage_rank)) == (0, _FORMAT_ND, shape)
    assert integers(strides, rank) == [np.prod(shape[axis + 1 :]) for axis in range(rank)]
    return device.new_handle(Tensor(TYPES[type], shape, data))


@export("void* uint64_t", "void*", BASE)
def aclCreateBoolArray(flags, count):
    return device.new_handle(list((ctypes.c_bool * count).from_address(flags)))


for _name in ("aclDestroyTensor", "aclDestroyBoolArray", "aclDestroyAclOpExecutor"):
    export("void*", library=BASE, name=_name)(lambda handle: device.free_handle(handle) and None)


def operator(signature):
    """Exports both phases. In the signature, a bare name is a handle, and `?` allows null.

    The function checks the arguments, and returns the work to do on the stream.
    """
    parameters = [entry.split() for entry in signature.split(",")]
    names = [entry[-1].rstrip("?") for entry in parameters]
    kinds = [entry[0] if len(entry) > 1 else "void*" for entry in parameters]

    def register(function):
        name = function.__name__

        @export(
            " ".join([*kinds, "void* void*"]), library=OPERATORS, name=f"{name}GetWorkspaceSize"
        )
        def plan(*arguments):
            *values, size, executor = arguments
            for index, entry in enumerate(parameters):
                if len(entry) == 1:
                    assert values[index] or entry[0].endswith("?"), f"{entry[0]} is null"
                    values[index] = values[index] and device.handles[values[index]]
            device.aclnn_calls.append((name, dict(zip(names, values, strict=True))))
            work = function(*values)
            store(size, ctypes.c_uint64, device.workspace_bytes)
            store(executor, ctypes.c_void_p, device.new_handle(work))

        @export("void* uint64_t void* void*", library=OPERATORS, name=name)
        def execute(workspace, size, executor, stream):
            work = device.free_handle(executor)
            assert size == device.workspace_bytes
            assert device.holds(workspace, size)
            # Whoever has been given the workspace since then gets wrong numbers.
            device.queue(stream, lambda: ctypes.memset(workspace, 0xEE, size))
            device.queue(stream, work)

        return function

    return register


def _compute(table, outputs, **arguments):
    given = {name: value for name, value in arguments.items() if value is not None}

    def work():
        values = {name: v.read() if isinstance(v, Tensor) else v for name, v in given.items()}
        with np.errstate(all="ignore"):
            results = table.oracle(**values)
        for name, tensor in outputs.items():
            if tensor.type != "int32":  # packed codes
                assert (tensor.type, tensor.shape) == (results[name].format, results[name].shape)
            tensor.write(results[name].rounded())

    return work


def _dst_type(codes):
    return formats.CODES["int4" if codes.type == "int32" else codes.type].dst_type


@operator(
    "x1, x2, gamma, smoothScale1?, smoothScale2?, beta?, double epsilon, outputMask?, "
    "y1, y2, x, scale1, scale2"
)
def aclnnAddRmsNormDynamicQuantV2(x1, x2, gamma, smooth1, smooth2, beta, epsilon, mask, *outputs):
    outputs = dict(zip(("y1", "y2", "x", "scale1", "scale2"), outputs, strict=True))
    if not (x1.size and outputs["y2"].size):
        return lambda: None
    assert mask is None or len(mask) == 2
    assert outputs["y1"].type == outputs["y2"].type
    dst_type, inactive = _dst_type(outputs["y1"]), []
    for branch, on in enumerate(mask or (True, smooth1 and smooth2), start=1):
        codes = outputs[f"y{branch}"]
        if not on:
            inactive += [outputs.pop(f"y{branch}"), outputs.pop(f"scale{branch}")]
        elif codes.type == "int32":
            assert (*codes.shape[:-1], codes.shape[-1] * 8) == x1.shape
    assert all(tensor.shape == (1,) for tensor in inactive)
    compute = _compute(
        add_rms_norm_dynamic_quant,
        outputs,
        x1=x1,
        x2=x2,
        gamma=gamma,
        smooth_scale1=smooth1,
        smooth_scale2=smooth2,
        beta=beta,
        epsilon=epsilon,
        output_mask=mask,
        dst_type=dst_type,
    )

    def work():
        compute()
        for tensor in inactive:
            ctypes.memset(tensor.address, 0x77, tensor.bytes)

    return work


@operator("dy, x, rstd, gamma, scalesX, offsetX?, char* quantMode, bool divMode, dx, dgamma")
def aclnnRmsNormGradQuant(dy, x, rstd, gamma, scales, offset, quant_mode, div_mode, dx, dgamma):
    assert quant_mode == b"static"
    assert rstd.shape + gamma.shape == x.shape
    return _compute(
        rms_norm_grad_quant,
        {"dx": dx, "dgamma": dgamma},
        dy=dy,
        x=x,
        rstd=rstd,
        gamma=gamma,
        scales_x=scales,
        offset_x=offset,
        div_mode=div_mode,
        dst_type=_dst_type(dx),
    )


@operator("dy, x1, x2, rstd, mean, gamma, dsum?, dx, dgamma, dbeta")
def aclnnAddLayerNormGrad(dy, x1, x2, rstd, mean, gamma, dsum, dx, dgamma, dbeta):
    assert dy.size, "zero rows are refused"
    axes = len(gamma.shape)
    assert rstd.shape == mean.shape == dy.shape[:-axes] + (1,) * axes
    inputs = {"dy": dy, "x1": x1, "x2": x2, "rstd": rstd, "mean": mean, "gamma": gamma}
    outputs = {"dx": dx, "dgamma": dgamma, "dbeta": dbeta}
    return _compute(add_layer_norm_grad, outputs, **inputs, dsum=dsum)


@operator("gradY, x, weight?, yOrigin?, groupIndex?, float clampLimit, gradX, gradWeight?")
def aclnnSwigluGroupGrad(grad_y, x, weight, y_origin, group_index, limit, grad_x, grad_weight):
    assert bool(weight) == bool(y_origin) == bool(grad_weight)
    return _compute(
        swiglu_group_grad,
        {"grad_x": grad_x} | ({"grad_weight": grad_weight} if weight else {}),
        grad_y=grad_y,
        x=x,
        weight=weight,
        y_origin=y_origin,
        group_index=group_index,
        clamp_limit=limit,
    )


@operator("x, smoothScales?, groupIndex?, int64_t dstType, y, scale, offset?")
def aclnnDynamicQuantV2(x, smooth_scales, group_index, dst_type, y, scale, offset):
    assert offset is None, "an offset selects asymmetric quantisation"
    inputs = {"x": x, "smooth_scales": smooth_scales, "group_index": group_index}
    return _compute(dynamic_quant, {"y": y, "scale": scale}, **inputs, dst_type=dst_type)
