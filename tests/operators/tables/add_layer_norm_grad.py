import math
from itertools import cycle, product

import numpy as np

from tests.operators import formats, samples
from tests.operators.bounded import Bounded
from tests.operators.case import Case, Operator
from tests.operators.comparison import Expected
from tests.operators.formats import FLOATS
from tests.operators.samples import WIDTH, label

EPSILON = 1e-5


def oracle(dy, x1, x2, rstd, mean, gamma, dsum=None):
    shape, dtype = dy.shape, dy.dtype.name
    dy, x1, x2 = (Bounded(array).reshape((-1, gamma.size)) for array in (dy, x1, x2))
    rstd, mean = rstd.reshape(-1, 1), Bounded(mean).reshape((-1, 1))
    # Multiplied out, so that the bound covers both ways to compute it.
    xhat = (x1 + x2) * rstd - mean * rstd
    g = dy * gamma.ravel()
    dx = ((g - g.mean(1) - xhat * (g * xhat).mean(1)) * rstd).reshape(shape)
    return {
        "dx": Expected(dtype, dx if dsum is None else dx + dsum),
        "dgamma": Expected("float32", (dy * xhat).sum(0).reshape(gamma.shape)),
        "dbeta": Expected("float32", dy.sum(0).reshape(gamma.shape)),
    }


OPERATOR = Operator(
    "AddLayerNormGrad",
    ("dy", "x1", "x2", "rstd", "mean", "gamma", "dsum"),
    ("dx", "dgamma", "dbeta"),
    oracle,
)


def case(
    name,
    shape=(3, WIDTH),
    dtype="float32",
    *,
    axes=1,
    keep_axes=("rstd", "mean"),
    dsum=True,
    centre=0.5,
    outputs=OPERATOR.outputs,
    edit=None,
):
    def draw(rng):
        rows, cols = shape[:-axes], shape[-axes:]
        ports = ("dy", "x2", "dsum") if dsum else ("dy", "x2")
        arrays = {port: samples.normal(rng, shape, dtype) for port in ports}
        arrays["x1"] = samples.normal(rng, shape, dtype, mean=centre)
        arrays["gamma"] = samples.weights(rng, cols, dtype)
        x = sum(formats.decode(arrays[p], dtype) for p in ("x1", "x2")).reshape(-1, math.prod(cols))
        for port, values in (("mean", x.mean(1)), ("rstd", (x.var(1) + EPSILON) ** -0.5)):
            ones = (1,) * axes if port in keep_axes else ()
            arrays[port] = values.astype(np.float32).reshape(rows + ones)
        if edit:
            edit(arrays)
        return arrays

    return Case(OPERATOR, name, draw, {}, outputs)


def cases():
    yield case("plain", dtype="float16")
    for dtype, dsum in product(FLOATS, (False, True)):
        suffix = label(dtype, "dsum" if dsum else "no_dsum")
        for wanted in samples.subsets(("dgamma", "dbeta")):
            name = label("outputs", wanted, suffix)
            yield case(name, dtype=dtype, dsum=dsum, outputs=("dx", *wanted))
        for width in samples.widths():
            yield case(label("width", width, suffix), (3, width), dtype, dsum=dsum).for_kernels()
    for kind, (port, dtype) in product(
        samples.SPECIAL_ROWS, (("dy", "bfloat16"), ("x1", "float16"))
    ):
        edit = samples.special_rows(kind, port)
        yield case(label(kind, port), samples.SPECIAL_SHAPE, dtype, edit=edit)
    shapes = [((10,), 1), ((3, 10), 2), ((1, 1), 1), ((2, 3, 10), 1), ((2, 3, 10), 2)]
    shapes += [((0, 10), 1), ((2, 0, 10), 1)]
    shapes += [((2, 1, 2, 1, 2, 1, 2, 3), axes) for axes in (1, 8)]
    for (shape, axes), kept in product(shapes, (("rstd", "mean"), ())):
        name = label("shape", shape, "axes", axes, "kept", kept)
        yield case(name, shape, "bfloat16", axes=axes, keep_axes=kept)
    yield case("mixed_forms", keep_axes=("mean",))
    yield case("statistics_as_given", edit=samples.assign(mean=3, rstd=0.3))
    for port in ("rstd", "mean"):
        edit = samples.assign(**{port: samples.FULL_NAN})
        yield case(label("nan", port), dtype="bfloat16", edit=edit)
    yield case("far_from_zero", centre=100)
    overflow = samples.assign(x1=60_000, x2=50_000, mean=100_000, rstd=1e-4)
    yield case("sum_overflows_float16", dtype="float16", edit=overflow)
    for shape, dtype in zip(samples.LARGE_SHAPES, cycle(FLOATS)):
        yield case(label("large", shape), shape, dtype).for_kernels()
    for wanted in ((), ("dgamma",), ("dbeta",)):
        yield case(label("large", wanted), (301, 770), outputs=("dx", *wanted)).for_kernels()
