"""The units of school science, as multiples of base units."""

import re
from collections import Counter
from typing import NamedTuple


class Unit(NamedTuple):
    size: float
    dimensions: frozenset[tuple[str, int]]


# Symbols, names, size, and base units. A symbol that ends in * takes prefixes, as its names then do.
_TABLE = """
m* | metre meter | 1 | m
g* | gram gramme | 1e-3 | kg
s* | second sec | 1 | s
L* l* | litre liter | 1e-3 | m3
mol* | mole | 1 | mol
M* | molar | 1e3 | mol m-3
N* | newton | 1 | kg m s-2
J* | joule | 1 | kg m2 s-2
W* | watt | 1 | kg m2 s-3
Pa* | pascal | 1 | kg m-1 s-2
Hz* | hertz | 1 | s-1
A* | amp ampere | 1 | A
V* | volt | 1 | kg m2 s-3 A-1
\u03a9* \u2126* | ohm | 1 | kg m2 s-3 A-2
eV* | electronvolt | 1.602e-19 | kg m2 s-2
cal* | calorie | 4.184 | kg m2 s-2
B* | byte | 8 | bit
b* | bit | 1 | bit
bps* | | 1 | bit s-1
min mins | minute | 60 | s
h hr hrs | hour | 3600 | s
| day | 86400 | s
| week | 604800 | s
| month | 2629800 | s
yr yrs | year | 31557600 | s
| inch inches | 0.0254 | m
ft | foot feet | 0.3048 | m
mi | mile | 1609.344 | m
mph | | 0.44704 | m s-1
kph kmh | | 0.277778 | m s-1
lb lbs | pound | 0.453592 | kg
| tonne | 1000 | kg
cc | | 1e-6 | m3
atm | atmosphere | 101325 | kg m-1 s-2
K | kelvin | 1 | K
\u00b0C C | celsius centigrade | 1 | C
\u00b0F F | fahrenheit | 1 | F
\u00b0 deg | degree | 1 | degree
rad | radian | 57.29578 | degree
% | percent | 0.01 |
BC BCE | | 1 | BC
AD CE | | 1 | AD
am AM | | 1 | am
pm PM | | 1 | pm
"""
_PREFIXES = {
    "n": ("nano", 1e-9),
    "\u03bc": ("micro", 1e-6),
    "\u00b5": ("micro", 1e-6),
    "u": ("micro", 1e-6),
    "m": ("milli", 1e-3),
    "c": ("centi", 1e-2),
    "d": ("deci", 1e-1),
    "k": ("kilo", 1e3),
    "M": ("mega", 1e6),
    "G": ("giga", 1e9),
}
_FACTOR = re.compile(
    r"(?P<per>\s*/\s*|\s+(?:per|an?|each|every)\s+)?[\s*\u00b7-]?\s*(?:(?P<before>square|cubic) )?"
    r"(?:(?:degrees? |\u00b0 )(?=[CFKcfk]))?(?P<name>%|per cent|\u00b0?[^\W\d_]+|\u00b0)"
    r"(?:\^?(?P<power>-?[1-4])(?![\d.]\d|\d)| (?P<after>squared|cubed))?"
)
_POWERS = {"square": 2, "squared": 2, "cubic": 3, "cubed": 3}


def _units() -> dict[str, Unit]:
    plain: dict[str, Unit] = {}
    prefixed: dict[str, Unit] = {}
    for line in _TABLE.strip().splitlines():
        symbols, names, size, bases = (cell.split() for cell in line.split("|"))
        powers = (re.split(r"(?=-?\d)", base, maxsplit=1) for base in bases)
        unit = Unit(
            float(size[0]), frozenset((base, int(power[0]) if power else 1) for base, *power in powers)
        )
        names += [f"{name}s" for name in names]
        plain |= dict.fromkeys([symbol.rstrip("*") for symbol in symbols] + names, unit)
        if stems := [symbol[:-1] for symbol in symbols if symbol.endswith("*")]:
            for letter, (word, factor) in _PREFIXES.items():
                spellings = [letter + stem for stem in stems] + [word + name for name in names]
                prefixed |= dict.fromkeys(spellings, unit._replace(size=unit.size * factor))
    return {name: unit for name, unit in prefixed.items() if name not in ("us", "um")} | plain


UNITS = _units()
"""By symbol, in its own letter case, and by name, in lower case."""
_CARELESS = {
    name.lower(): UNITS[name]
    for name in [
        "N",
        "J",
        "W",
        "V",
        "K",
        "C",
        "F",
        "Hz",
        "Pa",
        "kJ",
        "kW",
        "kPa",
        "kHz",
        "kg",
        "km",
        "cm",
        "mol",
    ]
}


def read_unit(text: str, start: int) -> tuple[Unit | None, int]:
    """The unit at `start`, such as `m/s^2` or `litres a minute`, and where it ends."""
    size, dimensions, end = 1.0, Counter[str](), start
    while (found := _FACTOR.match(text, end)) and not (found["per"] and end == start):
        name = found["name"].replace(" ", "")
        unit = UNITS.get(name) or _CARELESS.get(name.lower()) or (len(name) > 3 and UNITS.get(name.lower()))
        if not unit:
            break
        power = int(found["power"] or _POWERS.get(found["before"] or found["after"], 1))
        if name == "ms" and power < 0:  # In "ms^-1" it is metres and seconds.
            unit, dimensions["m"] = UNITS["s"], dimensions["m"] + 1
        power *= -1 if found["per"] else 1
        size, end = size * unit.size**power, found.end()
        dimensions.update({base: exponent * power for base, exponent in unit.dimensions})
        if not 1e-60 < size < 1e60:
            break
    return (Unit(size, frozenset(d for d in dimensions.items() if d[1])) if end > start else None), end
