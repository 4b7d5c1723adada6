import math
from itertools import product

import numpy as np

from tests.operators import formats, samples
from tests.operators.bounded import ANYTHING, Bounded, where
from tests.operators.case import Case, Operator
from tests.operators.comparison import Expected
from tests.operators.formats import CODES, FLOATS, HALVES
from tests.operators.samples import WIDTH, label

_CODES = ("int8", "hifloat8")
EPSILON = 1e-6


def oracle(dy, x, rstd, gamma, scales_x, offset_x=0, quant_mode="static", div_mode=1, dst_type=2):
    shape, table = x.shape, (-1, gamma.size)
    dy, x, rstd = Bounded(dy).reshape(table), Bounded(x).reshape(table), rstd.reshape(-1, 1)
    xhat, g = x * rstd, dy * gamma.ravel()
    grad = (g - xhat * (g * xhat).mean(1)) * rstd
    dx = (grad / scales_x if div_mode else grad * scales_x) + offset_x
    # Whether infinities saturate or cancel to NaN depends on the order of operations.
    infinite = (np.isinf(dy.value) | np.isinf(x.value)).any(1, keepdims=True)
    return {
        "dx": Expected(formats.code_name(dst_type), where(infinite, ANYTHING, dx).reshape(shape)),
        "dgamma": Expected("float32", (dy * xhat).sum(0).reshape(gamma.shape)),
    }


OPERATOR = Operator(
    "RmsNormGradQuant",
    ("dy", "x", "rstd", "gamma", "scales_x", "offset_x"),
    ("dx", "dgamma"),
    oracle,
)


def case(
    name,
    shape=(3, WIDTH),
    dtype="float32",
    code=None,
    *,
    axes=1,
    keep_axes=False,
    gamma_type=None,
    scale_type=None,
    scale=0.03,
    offset=None,
    outputs=OPERATOR.outputs,
    edit=None,
    **attributes,
):
    def draw(rng):
        rows, cols = shape[:-axes], shape[-axes:]
        arrays = {port: samples.normal(rng, shape, dtype) for port in ("dy", "x")}
        x = formats.decode(arrays["x"], dtype).reshape(-1, math.prod(cols))
        rstd = ((x * x).mean(1) + EPSILON) ** -0.5
        arrays["rstd"] = rstd.astype(np.float32).reshape(rows + (1,) * axes * keep_axes)
        arrays["gamma"] = samples.weights(rng, cols, gamma_type or dtype)
        arrays["scales_x"] = formats.encode([scale], scale_type or dtype)
        if offset is not None:
            arrays["offset_x"] = np.array([offset], np.int32)
        if edit:
            edit(arrays)
        return arrays

    if code:
        attributes["dst_type"] = CODES[code].dst_type
    return Case(OPERATOR, name, draw, attributes, outputs)


def encoder_case(name, values, dtype, code, scale=1, **options):
    """With x at 0, and rstd and gamma at 1, dy reaches the encoder as it is."""
    edit = samples.assign(dy=values, x=0, rstd=1, gamma=1)
    return case(name, values.shape, dtype, code, scale=scale, outputs=("dx",), edit=edit, **options)


def cases():
    yield case("plain", dtype="float16", offset=3)
    for dtype, code in product(FLOATS, _CODES):
        for gamma, scale in product(dict.fromkeys((dtype, "float32")), repeat=2):
            name = label("types", dtype, gamma, scale, code)
            yield case(name, dtype=dtype, code=code, gamma_type=gamma, scale_type=scale)
        for width in samples.widths():
            yield case(label("width", width, dtype, code), (3, width), dtype, code).for_kernels()
    for offset, divide, outputs in product((None, -5), (0, 1), (("dx",), OPERATOR.outputs)):
        yield case(
            label("offset", offset, "div_mode", divide, outputs),
            scale=0.03 if divide else 30,
            offset=offset,
            outputs=outputs,
            div_mode=divide,
            quant_mode="static",
        )
    for code in _CODES:
        for dtype in HALVES:
            values = samples.every_value(dtype, code, WIDTH)
            yield encoder_case(label("every_value", dtype, code), values, dtype, code)
        ties = samples.ties(code).astype(np.float32)
        beside = np.stack([ties, np.nextafter(ties, -np.inf), np.nextafter(ties, np.inf)])
        yield encoder_case(label("ties", code), beside, "float32", code)
        yield encoder_case(label("ties_after_offset", code), ties[None], "float32", code, offset=1)
        huge = np.resize([1e30, -1e30, 1, -1], (1, WIDTH))
        yield encoder_case(label("overflow", code), huge, "float32", code, 1e30, div_mode=0)
        yield case(label("saturates", code), code=code, scale=1e-5)
        yield case(label("negative_scale", code), code=code, scale=-0.03, offset=100)
        yield case(label("no_rows", code), (0, WIDTH), code=code)
        for kind in samples.SPECIAL_ROWS:
            edit = samples.special_rows(kind, "dy")
            name = label(kind, code)
            yield case(name, samples.SPECIAL_SHAPE, "float16", code, offset=3, edit=edit)
    for kind in ("zero", "nan", "outlier"):
        edit = samples.special_rows(kind, "x")
        yield case(label(kind, "x"), samples.SPECIAL_SHAPE, "float16", edit=edit)
    shapes = [((1, 1), 1), ((2, 3, 10), 1), ((2, 3, 10), 2), ((2, 0, 10), 1), ((4, 1, 1), 2)]
    shapes += [((2, 1, 2, 1, 2, 1, 2, 3), axes) for axes in (1, 7)]
    for (shape, axes), keep in product(shapes, (False, True)):
        name = label("shape", shape, "axes", axes, "kept" if keep else "dropped")
        yield case(name, shape, "bfloat16", axes=axes, keep_axes=keep)
    for shape, (dtype, code) in zip(samples.LARGE_SHAPES, product(FLOATS, _CODES), strict=False):
        yield case(label("large", shape), shape, dtype, code).for_kernels()
    yield case("large-dx_only", (301, 770), outputs=("dx",)).for_kernels()
