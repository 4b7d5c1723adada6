"""Cases at the sizes where the CUDA kernels change course. The shared tables aim at CPU vectors."""

from itertools import cycle

from tests.operators.formats import CODES, FLOATS, HALVES
from tests.operators.samples import label
from tests.operators.tables import (
    add_layer_norm_grad,
    add_rms_norm_dynamic_quant,
    dynamic_quant,
    dynamic_quant_update_scatter_v2,
    rms_norm_grad_quant,
    swiglu_group_grad,
)

# Past one warp, at and past what the registers hold, and more rows than the emulator has blocks.
SHAPES = (
    (100, 520),
    (29, 1032),
    (7, 4096),
    (4, 4104),
    (7, 8192),
    (4, 8200),
    (2, 16384),
    (2, 16392),
)


def _cases():
    options = zip(SHAPES, cycle(HALVES), cycle(CODES), cycle(("int8", "int8", "hifloat8")))
    for shape, half, code, gradient_code in options:
        name, rows = label("tile", shape), shape[0]
        optional = add_rms_norm_dynamic_quant.OPTIONAL
        yield add_rms_norm_dynamic_quant.case(name, shape, half, code, optional)
        yield dynamic_quant.case(name, shape, half, code, ends=[1] * 70 + [rows])
        yield dynamic_quant_update_scatter_v2.case(name, shape, half)
        for dtype in (half, "float32"):
            typed = label(name, dtype)
            yield add_layer_norm_grad.case(typed, shape, dtype, dsum=rows != 7)
            yield swiglu_group_grad.case(typed, shape, dtype, groups=[2, -2] * 20 + [3], limit=3)
            gamma_type = "float32" if rows == 7 else None
            yield rms_norm_grad_quant.case(
                typed, shape, dtype, gradient_code, gamma_type=gamma_type
            )
    for dtype in FLOATS:
        counts = [2**63 - 1] * 3 + [-(2**63)] * 3 + [5]
        yield swiglu_group_grad.case(label("huge_counts", dtype), (5, 8), dtype, groups=counts)
    yield swiglu_group_grad.case("counts_overflow", (5, 8), groups=[2**62] * 4)


TILE_CASES = tuple(_cases())
