from itertools import product

import numpy as np

from tests.operators import formats, samples
from tests.operators.bounded import ANYTHING, Bounded, where
from tests.operators.case import Case, Operator
from tests.operators.comparison import Expected
from tests.operators.formats import HALVES
from tests.operators.samples import WIDTH, label

_SMALLEST_SCALE = np.float32(1e-12)
_CACHE = ("var", "var_scale", "var_offset")


def oracle(x, indices, var, var_scale, var_offset):
    (batch, _, width), slots = x.shape, var.shape[1]
    row = Bounded(x)
    scale = (row.max(-1) - row.min(-1)) / 15
    scale = where(scale.value < _SMALLEST_SCALE, _SMALLEST_SCALE, scale)
    offset = row.max(-1) / scale - 7
    codes = row * (Bounded(1) / scale) - offset
    offset, codes = (where(np.isfinite(scale.value), v, ANYTHING) for v in (offset, codes))
    written = (indices[:, None] == np.arange(slots))[..., None]

    def update(new, old, shape):
        old = old.astype(np.float32).reshape(batch, slots, new.shape[-1])
        return where(written, new, old).reshape(shape)

    return {
        "var": Expected("int4", update(codes, var, (batch, slots, width))),
        "var_scale": Expected("float32", update(scale, var_scale, (1, batch, slots))),
        "var_offset": Expected("float32", update(offset, var_offset, (1, batch, slots))),
    }


OPERATOR = Operator("DynamicQuantUpdateScatterV2", ("x", "indices", *_CACHE), _CACHE, oracle)


def case(name, shape=(3, WIDTH), dtype="float16", slots=4, indices=None, fed_back=(), edit=None):
    """The inputs in `fed_back` have the shapes of the outputs."""
    batch, width = shape

    def draw(rng):
        chosen = rng.integers(0, slots, batch) if indices is None else indices
        arrays = {
            "x": samples.normal(rng, (batch, 1, width), dtype, mean=0.5),
            "indices": np.array(chosen, np.int32),
            "var": formats.encode(rng.integers(-8, 8, (batch, slots, 1, width)), "int4"),
            "var_scale": samples.weights(rng, (batch, slots), "float32"),
            "var_offset": samples.normal(rng, (batch, slots), "float32"),
        }
        for port in fed_back:
            arrays[port] = arrays[port][:, :, 0] if port == "var" else arrays[port][None]
        if edit:
            edit(arrays)
        return arrays

    return Case(OPERATOR, name, draw, {}, _CACHE)


def cases():
    yield case("plain")
    for fed_back in samples.subsets(_CACHE):
        yield case(label("fed_back", fed_back), fed_back=fed_back)
    for dtype in HALVES:
        for width in samples.widths(even=True):
            yield case(label("width", width, dtype), (3, width), dtype).for_kernels()
        # The range is 15, so the scale is 1. An odd offset turns each tie the other way.
        ties = np.concatenate([np.arange(-7.5, 7), [-8, 7, 7]])
        edit = samples.assign(x=[[ties], [ties + 1], [ties / 4]])
        yield case(label("ties", dtype), (3, len(ties)), dtype, edit=edit)
    for kind, dtype in product(samples.SPECIAL_ROWS, HALVES):
        edit = samples.special_rows(kind, "x")
        yield case(label(kind, dtype), samples.SPECIAL_SHAPE, dtype, edit=edit)
    constants = samples.assign(x=np.reshape([1e-30, -1e-13, 9e25, -9e25], (4, 1, 1)))
    yield case("extreme_constants", (4, WIDTH), "bfloat16", edit=constants)
    yield case("narrow_range", edit=samples.assign(x=np.resize([1000, 1000.5, 1001], WIDTH)))
    yield case("first_and_last_slot", indices=[0, 3, 3])
    yield case("indices_out_of_range", (6, WIDTH), indices=[-1, 4, 2, -4, 2**31 - 1, -(2**31)])
    yield case("nothing_written", indices=[-1, -1, -1])
    yield case("no_rows", (0, WIDTH))
    yield case("no_slots", slots=0, indices=[0, -1, 1])
    yield case("smallest", (1, 2), slots=1)
    yield case("one_sequence_fed_back", (1, 6), slots=1, fed_back=_CACHE)
    for shape in samples.LARGE_SHAPES:
        yield case(label("large", shape), shape, "bfloat16", slots=2).for_kernels()
    yield case("large-many_slots", (3, 130), slots=2001).for_kernels()
