"""Patterns for column names, as --node, --ignore and --tolerance take them."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from wsn_sim.errors import InputError, suggestion
from wsn_sim.tables.table import listing
from wsn_sim.tables.text import fold


def matches(glob: str, names: Sequence[str]) -> list[str]:
    """The names that a glob means. Commas separate patterns, which are read in any letter case.

    A name as typed comes first, since "T [°C]" and "a,b" are names too.

    >>> matches("t*, rh", ["T1", "T2", "RH", "CO2"])
    ['T1', 'T2', 'RH']
    """
    return list(dict.fromkeys(name for part in _parts(glob, names) for name in _matches_of_one(part, names)))


def require_match(option: str, glob: str, names: Sequence[str]) -> None:
    """Every pattern must match, or a slip in one would pass unseen."""
    for part in _parts(glob, names):
        if not _matches_of_one(part, names):
            hint = " Repeat the option for each one." if "=" in part else suggestion(part, names)
            raise InputError(f"{option}: no column matches {part!r}. There are {listing(names)}.{hint}")


def _parts(glob: str, names: Sequence[str]) -> list[str]:
    if "," not in glob or fold(glob) in map(fold, names):
        return [glob]
    return [part.strip() for part in glob.split(",") if part.strip()]


def _matches_of_one(pattern: str, names: Sequence[str]) -> list[str]:
    folded = fold(pattern)
    return (
        [name for name in names if name == pattern]
        or [name for name in names if fold(name) == folded]
        or [name for name in names if fnmatchcase(fold(name), folded)]
    )
