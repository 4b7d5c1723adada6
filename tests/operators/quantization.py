"""The step that the two dynamic quantisers' oracles share."""

import numpy as np

from tests.operators import formats
from tests.operators.bounded import ANYTHING, where
from tests.operators.comparison import Expected


def quantize_rows(z, dst_type):
    """The codes, and the scale of each row."""
    code = formats.code_name(dst_type)
    scale = abs(z).max(-1) / formats.CODES[code].qmax
    codes = where(scale.value == 0, 0, z / scale)
    # Such a row's scale is NaN or infinity, so its finite values become NaN or 0.
    finite_values = 0 if code.startswith("int") else ANYTHING
    broken = where(np.isfinite(z.value), finite_values, np.nan)
    codes = where(np.isfinite(scale.value), codes, broken)
    return Expected(code, codes), Expected("float32", scale[..., 0])
