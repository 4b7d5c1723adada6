"""Float64 values that carry a bound on how far a float32 computation may stray from them.

The oracles are the operators' formulas, written on these values, so every tolerance follows from
the arithmetic. A step that float32 does exactly adds no error: that is how ties are pinned down.
"""

import numpy as np

ROUNDOFF = 2.0**-24
# A kernel may reorder steps, or multiply by a reciprocal, so a step is worth several roundings.
_STEP = 4 * ROUNDOFF
_UNDERFLOW = 2.0**-149


class Bounded:
    """An infinite `error` beside a finite `value` means that any result will do."""

    __array_ufunc__ = None  # numpy then defers to the operators below

    def __init__(self, value, error=0.0):
        self.value = np.asarray(value).astype(np.float64)
        self.error = np.broadcast_to(error, self.value.shape)

    @property
    def shape(self):
        return self.value.shape

    def __getitem__(self, index):
        return Bounded(self.value[index], self.error[index])

    def reshape(self, shape):
        return Bounded(self.value.reshape(shape), self.error.reshape(shape))

    def __neg__(self):
        return Bounded(-self.value, self.error)

    def __abs__(self):
        return Bounded(abs(self.value), self.error)

    def __add__(self, other):
        other = _bounded(other)
        # Measured against the terms, not the result, as they may be added in another order.
        size = abs(self.value) + abs(other.value)
        return _step(self.value + other.value, self.error + other.error, size)

    def __sub__(self, other):
        return self + -_bounded(other)

    def __mul__(self, other):
        other = _bounded(other)
        error = abs(self.value) * other.error + (abs(other.value) + other.error) * self.error
        return _step(self.value * other.value, error)

    def __truediv__(self, other):
        other = _bounded(other)
        value = self.value / other.value
        error = (self.error + abs(value) * other.error) / abs(other.value)
        # Only these come out exact through a reciprocal too.
        return _step(value, error, may_be_exact=_power_of_two(other.value) | _power_of_two(value))

    def sqrt(self):
        value = np.sqrt(self.value)
        return _step(value, self.error / (2 * value))

    def sum(self, axis):
        count = self.shape[axis]
        # `count` roundings is the worst case in any order. Errors grow as its root in practice.
        roundings = min(count, 8 * count**0.5)
        error = self.error + roundings * ROUNDOFF * abs(self.value)
        return Bounded(self.value.sum(axis, keepdims=True), error.sum(axis, keepdims=True))

    def mean(self, axis):
        return self.sum(axis) / self.shape[axis]

    def max(self, axis):
        value = self.value.max(axis, keepdims=True)
        return Bounded(value, self.error.max(axis, keepdims=True))

    def min(self, axis):
        return -(-self).max(axis)


ANYTHING = Bounded(0.0, np.inf)


def where(condition, chosen, otherwise):
    chosen, otherwise = _bounded(chosen), _bounded(otherwise)
    return Bounded(
        np.where(condition, chosen.value, otherwise.value),
        np.where(condition, chosen.error, otherwise.error),
    )


def concatenate(parts, axis):
    return Bounded(
        np.concatenate([part.value for part in parts], axis),
        np.concatenate([part.error for part in parts], axis),
    )


def _bounded(value):
    return value if isinstance(value, Bounded) else Bounded(value)


def _power_of_two(value):
    return abs(np.frexp(value)[0]) == 0.5


def _step(value, inherited, size=None, may_be_exact=True):
    exact = (inherited == 0) & ((value == 0) | may_be_exact & (value.astype(np.float32) == value))
    rounding = _STEP * (abs(value) if size is None else size) + _UNDERFLOW
    return Bounded(value, np.where(exact, 0.0, inherited + rounding))
