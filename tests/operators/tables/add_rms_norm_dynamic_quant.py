from itertools import product

import numpy as np

from tests.operators import formats, samples
from tests.operators.bounded import Bounded
from tests.operators.case import Case, Operator
from tests.operators.comparison import Expected
from tests.operators.formats import CODES, HALVES
from tests.operators.quantization import quantize_rows
from tests.operators.samples import WIDTH, label

OPTIONAL = ("smooth_scale1", "smooth_scale2", "beta")


def active_branches(has_scale1, has_scale2, output_mask):
    return output_mask or (True, has_scale1 and has_scale2)


def oracle(
    x1,
    x2,
    gamma,
    smooth_scale1=None,
    smooth_scale2=None,
    beta=None,
    epsilon=1e-6,
    output_mask=(),
    dst_type=2,
):
    s = Bounded(x1) + x2
    n = s / ((s * s).mean(-1) + np.float32(epsilon)).sqrt() * gamma
    if beta is not None:
        n = n + beta
    # Rounding a float32 sum of two halves again is the same as rounding the exact sum once.
    results = {"x": Expected(x1.dtype.name, Bounded(s.value))}
    active = active_branches(smooth_scale1 is not None, smooth_scale2 is not None, output_mask)
    for branch, on, smooth in zip("12", active, (smooth_scale1, smooth_scale2), strict=True):
        if on:
            y, scale = quantize_rows(n if smooth is None else n * smooth, dst_type)
        else:
            y = Expected(formats.code_name(dst_type), Bounded([0]))
            scale = Expected("float32", Bounded([0]))
        results |= {f"y{branch}": y, f"scale{branch}": scale}
    return results


OPERATOR = Operator(
    "AddRmsNormDynamicQuant",
    ("x1", "x2", "gamma", *OPTIONAL),
    ("y1", "y2", "x", "scale1", "scale2"),
    oracle,
)


def case(
    name, shape=(3, WIDTH), dtype="float16", code=None, given=(), outputs=None, edit=None, **attrs
):
    def draw(rng):
        arrays = {port: samples.normal(rng, shape, dtype) for port in ("x1", "x2")}
        arrays |= {port: samples.weights(rng, shape[-1:], dtype) for port in ("gamma", *given)}
        if edit:
            edit(arrays)
        return arrays

    if code:
        attrs["dst_type"] = CODES[code].dst_type
    if outputs is None:
        scales = ("smooth_scale1" in given, "smooth_scale2" in given)
        first, second = active_branches(*scales, attrs.get("output_mask"))
        outputs = ["x"] + ["y1", "scale1"] * first + ["y2", "scale2"] * second
    return Case(OPERATOR, name, draw, attrs, tuple(p for p in OPERATOR.outputs if p in outputs))


def _valid(given, mask):
    first, second = "smooth_scale1" in given, "smooth_scale2" in given
    return (mask[0] or not first) and (mask[1] or not second) if mask else first or not second


def _cancel(arrays):
    arrays["x2"][1] = -arrays["x1"][1]


def _shrink(arrays):
    for port in ("x1", "x2"):
        arrays[port] = formats.encode(arrays[port].astype(np.float32) * 1e-3, "float16")


def cases():
    yield case("plain", given=OPTIONAL)
    for given, mask in product(samples.subsets(OPTIONAL), ([], [1, 0], [0, 1], [1, 1])):
        if _valid(given, mask):
            yield case(label("inputs", given, "mask", mask), given=given, output_mask=mask)
    for wanted in samples.subsets(("y1", "y2", "scale1", "scale2")):
        yield case(label("outputs", wanted), given=OPTIONAL, outputs=("x", *wanted))
    for dtype, code in product(HALVES, CODES):
        yield case(label("types", dtype, code), dtype=dtype, code=code, given=OPTIONAL)
        for index, width in enumerate(samples.widths(even=code == "int4")):
            given = ((), OPTIONAL, ("smooth_scale1",), ("beta",))[index % 4]
            name = label("width", width, dtype, code)
            yield case(name, (3, width), dtype, code, given).for_kernels()
    for code in CODES:
        everything = {"code": code, "outputs": OPERATOR.outputs}
        yield case(label("second_branch_off", code), **everything)
        yield case(label("first_branch_off", code), output_mask=[0, 1], **everything)
        yield case(label("no_rows", code), (0, WIDTH), code=code, given=OPTIONAL)
        # With gamma 0, z is exactly beta.
        ties = samples.ties(code)
        edit = samples.assign(gamma=0, beta=ties)
        yield case(label("ties", code), (2, len(ties)), "bfloat16", code, ("beta",), edit=edit)
    for kind, code in product(samples.SPECIAL_ROWS, ("int8", "hifloat8", "float8_e4m3fn")):
        given = OPTIONAL if code == "hifloat8" else ()
        edit = samples.special_rows(kind, "x1", "x2")
        yield case(label(kind, code), samples.SPECIAL_SHAPE, code=code, given=given, edit=edit)
    for shape in ((1, 1), (2, 3, 10), (2, 0, 10), (2, 1, 2, 1, 2, 1, 2, 6)):
        yield case(label("shape", shape), shape, "bfloat16", given=OPTIONAL)
    yield case("addends_cancel", edit=_cancel)
    yield case("sum_overflows_float16", edit=samples.assign(x1=60_000, x2=50_000))
    yield case("zero_gamma", edit=samples.assign(gamma=0))
    yield case("one_branch_zero", given=OPTIONAL, edit=samples.assign(smooth_scale1=0))
    yield case("epsilon-default_matters", edit=_shrink)
    yield case("epsilon-large", epsilon=0.5)
    yield case("epsilon-zero", epsilon=0.0, edit=_shrink)
    for shape, code in zip(samples.LARGE_SHAPES, CODES, strict=True):
        yield case(label("large", shape), shape, "bfloat16", code, OPTIONAL).for_kernels()
