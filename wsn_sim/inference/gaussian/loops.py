"""Small array operations for compiled code, which may not allocate."""

import numpy as np

from wsn_sim.arrays import Floats
from wsn_sim.compiling import allocating, inner

_BLAS_FROM = 512  # multiplications that repay the cost of the call
_STRIP = 8  # floats in a line of the processor's cache


@inner
def dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@inner
def add_multiple(weight: float, source: Floats, target: Floats) -> None:
    for i in range(len(target)):
        target[i] += weight * source[i]


@inner
def copy_matrix(source: Floats, target: Floats) -> None:
    for i in range(source.shape[0]):
        for j in range(source.shape[1]):
            target[i, j] = source[i, j]


@inner
def mirror(matrix: Floats) -> None:
    """Copy the lower triangle to the upper one, in strips that are narrow enough to stay in the cache."""
    for first in range(0, len(matrix), _STRIP):
        end = min(first + _STRIP, len(matrix))
        for j in range(end):
            for i in range(max(first, j + 1), end):
                matrix[j, i] = matrix[i, j]


@inner
def multiply(left: Floats, right: Floats, out: Floats) -> None:
    if out.size * len(right) >= _BLAS_FROM:
        _blas_product(left, right, out)
        return
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            total = 0.0
            for k in range(len(right)):
                total += left[i, k] * right[k, j]
            out[i, j] = total


@allocating
def _blas_product(left: Floats, right: Floats, out: Floats) -> None:
    np.dot(left, right, out)


@allocating
def smaller_matrix(room: Floats, rows: int, columns: int) -> Floats:
    """The start of a matrix's memory in another shape. Unlike a slice it has no gaps, as BLAS requires."""
    return room.reshape(-1)[: rows * columns].reshape(rows, columns)
