"""Names for the array types in signatures."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]


def kernel_input(array: ArrayLike, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """A contiguous, read-only view, so that a compiled loop meets one type and is compiled once."""
    view = np.ascontiguousarray(array, dtype)
    if view.flags.writeable:
        view = view.view()
        view.setflags(write=False)
    return view
