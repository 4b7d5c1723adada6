from itertools import product

import ml_dtypes
import numpy as np

from tests.operators import formats, samples
from tests.operators.bounded import Bounded
from tests.operators.case import Case, Operator
from tests.operators.formats import CODES, HALVES
from tests.operators.quantization import quantize_rows
from tests.operators.samples import WIDTH, label


def oracle(x, smooth_scales=None, group_index=None, dst_type=2):
    z = Bounded(x)
    if group_index is not None:
        rows_of_expert = np.diff(group_index, prepend=0)
        z = z * smooth_scales.repeat(rows_of_expert, axis=0).reshape(x.shape)
    elif smooth_scales is not None:
        z = z * smooth_scales
    y, scale = quantize_rows(z, dst_type)
    return {"y": y, "scale": scale}


OPERATOR = Operator("DynamicQuant", ("x", "smooth_scales", "group_index"), ("y", "scale"), oracle)


def case(name, shape=(3, WIDTH), dtype="float16", code=None, smooth=False, ends=None, edit=None):
    def draw(rng):
        arrays = {"x": samples.normal(rng, shape, dtype, deviation=3)}
        if ends is not None:
            arrays["group_index"] = np.array(ends, np.int32)
            arrays["smooth_scales"] = samples.weights(rng, (len(ends), shape[-1]), dtype)
        elif smooth:
            arrays["smooth_scales"] = samples.weights(rng, shape[-1:], dtype)
        if edit:
            edit(arrays)
        return arrays

    attributes = {"dst_type": CODES[code].dst_type} if code else {}
    return Case(OPERATOR, name, draw, attributes, OPERATOR.outputs)


def every_value(dtype, code):
    """Each row ends in `qmax` times a power of two, so its values reach the encoder exactly."""

    def edit(arrays):
        rows = samples.every_value(dtype, code, WIDTH - 1)
        qmax, largest = CODES[code].qmax, float(ml_dtypes.finfo(rows.dtype).max)
        with np.errstate(invalid="ignore"):
            peak = np.fmax(abs(formats.decode(rows, dtype)).max(axis=1, keepdims=True), qmax)
        anchor = np.minimum(qmax * 2 ** np.ceil(np.log2(peak / qmax)), largest)
        arrays["x"] = np.concatenate([rows, formats.encode(anchor, dtype)], axis=1)

    return case(label("every_value", dtype, code), dtype=dtype, code=code, edit=edit)


def _magnitudes(arrays):
    """From rows whose scale is subnormal, and has no float32 reciprocal, to the largest."""
    factors = np.array([[1e-37], [1e-35], [1e-20], [1e20], [1e37]])
    arrays["x"] = formats.encode(formats.decode(arrays["x"], "bfloat16") * factors, "bfloat16")


def cases():
    yield case("plain", (6, WIDTH), ends=[2, 6])
    for dtype, code in product(HALVES, CODES):
        for smooth in (False, True):
            name = label("smooth" if smooth else "unsmoothed", dtype, code)
            yield case(name, dtype=dtype, code=code, smooth=smooth)
        yield every_value(dtype, code)
        for width in samples.widths(even=code == "int4"):
            name = label("width", width, dtype, code)
            yield case(name, (3, width), dtype, code, smooth=width % 3 == 0).for_kernels()
    for code in CODES:
        ties = samples.ties(code)
        edit = samples.assign(x=[ties, ties / 4])
        yield case(label("ties", code), (2, len(ties)), "bfloat16", code, edit=edit)
        yield case(label("no_rows", code), (0, WIDTH), code=code, smooth=True)
        yield case(label("magnitudes", code), (5, WIDTH), "bfloat16", code, edit=_magnitudes)
        for kind in samples.SPECIAL_ROWS:
            edit = samples.special_rows(kind, "x")
            yield case(label(kind, code), samples.SPECIAL_SHAPE, code=code, edit=edit)
    for shape in ((1, 1), (2, 3, 10), (2, 0, 10), (2, 1, 2, 1, 2, 1, 2, 6)):
        yield case(label("shape", shape), shape, "bfloat16", smooth=True)
    for ends in ([6], [1, 2, 3, 4, 5, 6], [0, 0, 4, 4, 6, 6]):
        yield case(label("experts", ends), (2, 3, WIDTH), "bfloat16", ends=ends)
    yield case("experts-most", (512, 6), ends=np.arange(1, 1025) // 2)
    yield case("experts-no_rows", (0, 6), ends=[0, 0])
    yield case("zero_smoothing", smooth=True, edit=samples.assign(smooth_scales=0))
    for shape, code in zip(samples.LARGE_SHAPES, CODES, strict=True):
        ends = [shape[0] // 3, shape[0] // 3, shape[0] - 1, shape[0]]
        yield case(label("large", shape), shape, "bfloat16", code, ends=ends).for_kernels()
