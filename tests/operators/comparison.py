"""Compares outputs with the oracle's.

Rounding keeps order, so a result is right when it lies between the roundings of the oracle's two
bounds. Away from a tie those are the same number, and nothing else passes.
"""

from typing import NamedTuple

import numpy as np

from tests.operators import formats
from tests.operators.bounded import Bounded


class Expected(NamedTuple):
    format: str
    unrounded: Bounded

    @property
    def dtype(self):
        return formats.storage(self.format)

    @property
    def shape(self):
        return self.unrounded.shape

    def rounded(self):
        return formats.encode(self.unrounded.value, self.format)


def assert_matches(case, outputs):
    """`outputs` is a list in the order of `case.outputs`, or a dict by port name."""
    if not isinstance(outputs, dict):
        outputs = dict(zip(case.outputs, outputs, strict=True))
    for port, expected in case.expected.items():
        assert_close(outputs[port], expected, f"{case.id}: {port}")


def assert_close(got, expected, label="output"):
    found, wanted = (got.dtype, got.shape), (expected.dtype, expected.shape)
    assert found == wanted, f"{label}: expected {wanted}, found {found}"
    name, value, error = expected.format, expected.unrounded.value, expected.unrounded.error
    with np.errstate(invalid="ignore"):
        got = formats.decode(got, name)
        error = np.where(np.isfinite(value), error, 0)
        low, high = (
            formats.decode(formats.encode(bound, name), name)
            for bound in (value - error, value + error)
        )
    right = (low <= got) & (got <= high) | np.isnan(low) & np.isnan(got) | np.isinf(error)
    if name not in formats.CODES:
        # Whether infinities cancel to NaN depends on the order of operations.
        right = np.where(np.isfinite(value), right, ~np.isfinite(got))
    if not right.all():
        at = tuple(map(int, np.argwhere(~right)[0]))
        raise AssertionError(
            f"{label}: {(~right).sum()} of {right.size} are wrong. At {at}: expected {low[at]} to "
            f"{high[at]} ({value[at]} before rounding), found {got[at]}"
        )


def assert_same_bits(got, expected):
    """For two lists of arrays."""
    for index, (a, b) in enumerate(zip(got, expected, strict=True)):
        assert (a.dtype, a.shape) == (b.dtype, b.shape), f"array {index} differs in type or shape"
        assert a.tobytes() == b.tobytes(), f"array {index} differs in its bits"
