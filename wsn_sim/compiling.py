"""How loops are compiled.

A new user waits for the compiler once, so compiled functions hold plain loops over arrays that the caller
has made. An array expression or a sort inside one adds about a second to that wait.
numba notices edits only to a function's own file: after changing one that others call, delete `*.nbi`.

`_nrt`, `no_cfunc_wrapper`, `no_cpython_wrapper` and `leading_zeros` have no public equivalent, so
pyproject.toml admits only the releases of numba that are known to have them. Run the tests and benchmarks
before raising that bound.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit, typeof

from wsn_sim.arrays import Floats, Ints

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},
    "no_cfunc_wrapper": True,
    "_nrt": False,  # without numba's runtime a function cannot allocate, and counts no references
}


@cache
def _forget_older(folder: Path, source: Path) -> None:
    """numba unpickles an index before it checks the source, and fails on a class that an upgrade renamed."""
    with suppress(OSError):
        for index in folder.glob(f"{source.stem}.*.nbi"):
            if index.stat().st_mtime < source.stat().st_mtime:
                index.unlink()


def _compiler(**changes: Any) -> Callable[[Function], Function]:
    options = _OPTIONS | changes

    def compile_on_first_call(function: Function) -> Function:
        try:
            dispatcher = cast(Any, njit)(cache=True, **options)(function)
        except RuntimeError:  # numba has nowhere to write, so each process compiles for itself
            return cast(Any, njit)(**options)(function)
        _forget_older(Path(dispatcher.stats.cache_path), Path(function.__code__.co_filename))
        return dispatcher

    return compile_on_first_call


# Inlined, or the linker may pick any of a function's copies, and they differ in the last digit.
compiled = _compiler(forceinline=True)
inner = _compiler(no_cpython_wrapper=True, forceinline=True)  # called only from compiled functions
in_order = _compiler(no_cpython_wrapper=True, fastmath={"contract"})  # inner, with arithmetic as written
allocating = _compiler(_nrt=True)  # may make arrays, or call library code that does
unreordered = _compiler(_nrt=True, fastmath=False)  # allocating, and its copies agree to the last digit


def for_types_of(function: Function, *arguments: Any) -> Function:
    """A compiled function for arguments of exactly these types, which it then does not check.

    That cuts the cost of a call from as much as 0.7 µs to 0.1 µs, which matters where an event makes one.
    """
    return cast(Any, function).compile(tuple(map(typeof, arguments)))


@inner
def count_at_most(ordered: Floats, value: float) -> int:
    """`np.searchsorted` with `side="right"`, which would take numba a quarter of a second to compile."""
    low = 0
    high = len(ordered)
    while low < high:
        middle = (low + high) >> 1
        if ordered[middle] <= value:
            low = middle + 1
        else:
            high = middle
    return low


@inner
def copy_into(source: Floats | Ints, target: Floats | Ints) -> None:
    for place in range(len(source)):
        target[place] = source[place]


@inner
def are_equal(first: Ints, second: Ints) -> bool:
    differences = 0
    for place in range(len(first)):
        differences += first[place] != second[place]
    return differences == 0
