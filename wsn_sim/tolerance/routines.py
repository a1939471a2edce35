"""How this package's many small functions are compiled.

They call one another several deep. Forced inline, as `wsn_sim.compiling.inner` would have them, they take
four times as long to compile.
"""

from collections.abc import Callable

from numba.extending import register_jitable

from wsn_sim.compiling import Function

_register: Callable[..., object] = register_jitable(
    error_model="numpy", no_cfunc_wrapper=True, no_cpython_wrapper=True, forceinline=False, _nrt=False
)


def routine(function: Function) -> Function:
    """Lets compiled functions call it."""
    _register(function)
    return function
