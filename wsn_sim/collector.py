"""Python's cycle collector, kept from walking objects that hold no garbage."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def no_cycle_collection() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def lasting_objects() -> Iterator[None]:
    """For a command's imports, which make some 200,000 objects that last as long as the process.

    Every object that exists at the end is exempt from collection, so a library call must not use this.
    """
    with no_cycle_collection():
        yield
        gc.freeze()
