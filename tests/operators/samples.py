"""Sizes and values that the tables share."""

import itertools

import numpy as np

from tests.operators import formats

_STEPS = (8, 16, 32, 64, 128)
# A body of whole vectors and a tail, on every instruction set.
WIDTH = 78
# Enough for several blocks of rows: tall and narrow, square, short and wide, and one long row.
LARGE_SHAPES = ((9001, 10), (301, 770), (67, 4096), (3, 40002), (1, 70000))


def widths(even=False):
    """Below, at and above each vector step."""
    gap = 2 if even else 1
    around = (step + offset for step in _STEPS for offset in (-gap, 0, gap))
    return (*((2, 4) if even else (1, 2, 3, 4, 5)), *around, 768 + gap)


def subsets(items):
    sizes = range(len(items) + 1)
    return [chosen for size in sizes for chosen in itertools.combinations(items, size)]


def label(*parts):
    """Joins names, numbers, shapes and tuples of names into the name of a case."""

    def word(part):
        if isinstance(part, tuple | list):
            joint = "+" if any(isinstance(item, str) for item in part) else "x"
            return joint.join(map(str, part)) or "none"
        return str(part)

    return "-".join(map(word, parts))


def normal(rng, shape, dtype, mean=0.0, deviation=1.0):
    return formats.encode(rng.normal(mean, deviation, shape), dtype)


def weights(rng, shape, dtype):
    """Away from zero, and of both signs."""
    return formats.encode(rng.uniform(0.5, 2, shape) * rng.choice([1, 1, 1, -1], shape), dtype)


# Rounding its bits to bfloat16 as if it were a number would carry into the sign.
FULL_NAN = np.uint32(0x7FFFFFFF).view(np.float32)

SPECIAL_SHAPE = (5, WIDTH)
SPECIAL_ROWS = ("zero", "constant", "negative", "nan", "inf", "minus_inf", "outlier")
_SPECIAL_VALUES = {"nan": np.nan, "inf": np.inf, "minus_inf": -np.inf, "outlier": 10_000}


def special_rows(kind, *ports):
    """An edit of rows 1 and 3. A single odd value goes in the body of one, and the other's tail."""

    def edit(arrays):
        for port in ports:
            rows = arrays[port].reshape(SPECIAL_SHAPE[0], -1)
            if kind in _SPECIAL_VALUES:
                rows[1, 2] = rows[3, -1] = _SPECIAL_VALUES[kind]
            elif kind == "negative":
                rows[1::2] = -1 - abs(rows[1::2].astype(np.float32))
            else:
                rows[1], rows[3] = (0.0, -0.0) if kind == "zero" else (1.5, -300.0)

    return edit


def assign(**values):
    """An edit that overwrites inputs."""

    def edit(arrays):
        for port, value in values.items():
            arrays[port][...] = value

    return edit


def every_value(dtype, code, width):
    """All 65,536 values of a 16-bit type in rows: those within `qmax`, those beyond, the rest."""
    values = np.arange(1 << 16, dtype=np.uint16).view(formats.storage(dtype))
    values = values.reshape(2, -1).T.ravel()
    with np.errstate(invalid="ignore"):
        size = abs(formats.decode(values, dtype))
    within, finite = size <= formats.CODES[code].qmax, np.isfinite(size)
    parts = (values[within], values[finite & ~within], values[~finite])
    padded = [np.concatenate([part, part[-1:].repeat(-len(part) % width)]) for part in parts]
    return np.concatenate(padded).reshape(-1, width)


def ties(code):
    """Every value halfway between two codes, then `qmax`, so that a row of them has scale 1."""
    qmax = formats.CODES[code].qmax
    if code.startswith("int"):
        grid = np.arange(-qmax, qmax + 1.0)
    else:
        grid = formats.decode(np.arange(256, dtype=np.uint8).view(formats.storage(code)), code)
        grid = np.unique(grid[np.isfinite(grid)])
    return np.concatenate([(grid[1:] + grid[:-1]) / 2, [qmax, -qmax]])
