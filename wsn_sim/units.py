"""Quantities with units, as scenario files spell them, and the simulator's integer clock."""

import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, Any

from pydantic import AfterValidator, PlainSerializer, PlainValidator

TICKS_PER_SECOND = 10**9
HOUR_S = 3600
DAY_S = 24 * HOUR_S


def ticks(seconds: float) -> int:
    return round(seconds * TICKS_PER_SECOND)


class Quantity(float):
    """A value in its dimension's base unit that remembers how it was written."""

    text: str

    def __str__(self) -> str:
        return self.text


_NUMBER_AND_UNIT = re.compile(r"([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d{1,2})?)\s*(.*)")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True, eq=False)
class Dimension:
    """The units of one kind of quantity, each with its size in the first of them."""

    name: str
    units: dict[str, str]
    signed: bool = False
    # "kB/s" is not "kb/s", and "MA" is not "mA": only these lower-case units are read in any case.
    any_case: bool = False

    def parse(self, given: Any) -> Quantity:
        """
        >>> float(TIME.parse("1,5 min"))
        90.0
        """
        if isinstance(given, Quantity):
            given = given.text
        base = next(iter(self.units))
        text = str(given).strip().replace("−", "-").replace("μ", "µ")
        if not (match := _NUMBER_AND_UNIT.fullmatch(text)):
            raise ValueError(f'{given!r} is not a {self.name}. Write a number and a unit, such as "2 {base}"')
        number, unit = match.groups()
        if _MAYBE_THOUSANDS.fullmatch(number):
            raise ValueError(f"the comma in {given!r} may mark thousands or decimals. Use a point or nothing")
        amount = Fraction(number.replace(",", "."))
        if not unit and amount == 0 and not self.signed:
            unit, text = base, f"0 {base}"
        if not unit:
            raise ValueError(f'{given!r} needs a unit, such as "{number} {base}"')
        sizes = {self._fold(name): size for name, size in self.units.items()}
        if self._fold(unit) not in sizes:
            raise ValueError(f"{unit!r} is not a unit of {self.name}. Use one of: {', '.join(self.units)}")
        if amount < 0 and not self.signed:
            raise ValueError(f"a {self.name} cannot be negative, and {given!r} is")
        quantity = Quantity(amount * Fraction(sizes[self._fold(unit)]))
        quantity.text = text
        return quantity

    def _fold(self, unit: str) -> str:
        return unit.lower() if self.any_case else unit


def _spellings(table: dict[str, str]) -> dict[str, str]:
    return {unit: size for units, size in table.items() for unit in units.split()}


TIME = Dimension(
    "time",
    _spellings(
        {
            "s sec secs second seconds": "1",
            "ns": "1e-9",
            "us µs": "1e-6",
            "ms": "1e-3",
            "min mins minute minutes": "60",
            "h hr hrs hour hours": "3600",
            "d day days": "86400",
        }
    ),
    any_case=True,
)
RATE = Dimension(
    "data rate",
    _spellings(
        {
            "bit/s bits/s b/s bps": "1",
            "kbit/s Kbit/s kb/s Kb/s kbps Kbps": "1e3",
            "Mbit/s Mb/s Mbps": "1e6",
            "Gbit/s": "1e9",
            "byte/s bytes/s B/s": "8",
            "kB/s": "8e3",
        }
    ),
)
LENGTH = Dimension("length", {"m": "1", "cm": "1e-2", "km": "1e3", "ft": "0.3048"}, any_case=True)
CURRENT = Dimension("current", _spellings({"A": "1", "mA": "1e-3", "uA µA": "1e-6", "nA": "1e-9"}))
VOLTAGE = Dimension("voltage", {"V": "1", "mV": "1e-3"})
ENERGY = Dimension("energy", _spellings({"J": "1", "mJ": "1e-3", "uJ µJ": "1e-6", "nJ": "1e-9"}))
CHARGE = Dimension("charge", _spellings({"mAh": "1", "Ah": "1e3", "uAh µAh": "1e-3"}), any_case=True)
SMALL_CHARGE = Dimension("charge", _spellings({"C": "1", "mC": "1e-3", "uC µC": "1e-6", "nC": "1e-9"}))
POWER_LEVEL = Dimension("power level", {"dBm": "1"}, signed=True, any_case=True)
GAIN = Dimension("level difference", {"dB": "1"}, signed=True, any_case=True)


def _above_zero(quantity: float) -> float:
    if quantity <= 0:
        raise ValueError("must be above zero")
    return quantity


# pydantic's own bounds (gt=0) are skipped for these types: write Annotated[Seconds, POSITIVE].
POSITIVE = AfterValidator(_above_zero)
_AS_WRITTEN = PlainSerializer(str)
Seconds = Annotated[float, PlainValidator(TIME.parse), _AS_WRITTEN]
BitsPerSecond = Annotated[float, PlainValidator(RATE.parse), _AS_WRITTEN]
Metres = Annotated[float, PlainValidator(LENGTH.parse), _AS_WRITTEN]
Amperes = Annotated[float, PlainValidator(CURRENT.parse), _AS_WRITTEN]
Volts = Annotated[float, PlainValidator(VOLTAGE.parse), _AS_WRITTEN]
Joules = Annotated[float, PlainValidator(ENERGY.parse), _AS_WRITTEN]
MilliampHours = Annotated[float, PlainValidator(CHARGE.parse), _AS_WRITTEN]
Coulombs = Annotated[float, PlainValidator(SMALL_CHARGE.parse), _AS_WRITTEN]
Dbm = Annotated[float, PlainValidator(POWER_LEVEL.parse), _AS_WRITTEN]
Decibels = Annotated[float, PlainValidator(GAIN.parse), _AS_WRITTEN]


def divide_up(numerator: int, denominator: int) -> int:
    """The ceiling of a ratio, exact where a float would not be."""
    return -(-numerator // denominator)
