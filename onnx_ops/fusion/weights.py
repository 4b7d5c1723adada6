"""The arithmetic of weights: smoothing, and int8 codes that no CPU's kernel can saturate on."""

from collections.abc import Iterable, Iterator

import numpy as np

from onnx_ops.fusion.values import Array

_BLOCK_ELEMENTS = 2**18
# Well inside float16, and it bounds the harm from a channel that calibration left silent.
_STRONGEST_SMOOTHING = 256.0


def quantise(matrix: Array, divisors: Array) -> tuple[Array, Array]:
    """Codes, and a scale for each column, for `matrix / divisors[:, None]`.

    x86 without VNNI multiplies uint8 by int8 with PMADDUBSW, which adds the products of rows 2i and
    2i + 1 in a saturating int16. The scale brings the sum of each such pair within 127, as well as
    each weight. Two roundings make that 128 at most, and 255 × 128 fits. This costs about a third
    of a bit, where the usual remedy of 7-bit weights costs a whole one.
    """
    codes = np.empty(matrix.shape, np.int8)
    scales = np.empty(matrix.shape[1], np.float32)
    for columns, block in _blocks(matrix):
        block /= divisors[:, None]
        pairs = block[:-1:2] + block[1::2]
        largest = np.maximum(np.abs(block).max(axis=0), np.abs(pairs).max(axis=0, initial=0))
        scales[columns] = np.maximum(largest / 127, np.finfo(np.float32).tiny)
        with np.errstate(invalid="ignore"):  # a weight that is not finite shows in its scale
            codes[:, columns] = np.rint(block / scales[columns])
    return codes, scales


def smoothing(activations: Array, matrices: Iterable[Array]) -> Array:
    """A factor for each input channel, given the sum of squares of its activations.

    Rounding errors grow with the product of the activations' norm and the weights' norm. That is
    least when each channel has the same norm on both sides. Norms do better here than SmoothQuant's
    maxima, which a single token can set.
    """
    weights = np.zeros(len(activations))
    for matrix in matrices:
        for _, block in _blocks(matrix):
            weights += np.einsum("kn,kn->k", block, block)
    live = (activations > 0) & (weights > 0) & np.isfinite(weights)
    factors = np.ones(len(activations))
    if live.any():
        factors[live] = (weights[live] / activations[live]) ** 0.25
        factors[live] /= np.median(factors[live])
    return np.clip(factors, 1 / _STRONGEST_SMOOTHING, _STRONGEST_SMOOTHING)


def _blocks(matrix: Array) -> Iterator[tuple[slice, Array]]:
    """Float32 copies of a few columns at a time, so that the largest layer needs little memory."""
    step = max(_BLOCK_ELEMENTS // len(matrix), 64)
    for start in range(0, matrix.shape[1], step):
        columns = slice(start, start + step)
        yield columns, np.array(matrix[:, columns], np.float32)
