"""A link's rate and delay, from columns and attributes under the names and units that people give them."""

import re
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import NamedTuple

from fabric.inputs.errors import InputError
from fabric.inputs.notation import Notation
from fabric.inputs.table import NOTHING
from fabric.inputs.units import measure_of, parse_rate_bps, parse_time_ps, readings_of
from fabric.topology.files.listing import Cable, End, Listing, some

# Of data, after the line code: 8b/10b up to QDR, and 64b/66b on FDR's 14.0625 Gb/s.
_LANE_GBPS = {"SDR": 2, "DDR": 4, "QDR": 8, "FDR10": 10, "FDR": 14.0625 * 64 / 66, "EDR": 25}
_LANE_GBPS |= {"HDR": 50, "NDR": 100, "XDR": 200}
_INFINIBAND = re.compile(
    rf"(?:(1|2|4|8|12) ?X ?)?({'|'.join(_LANE_GBPS)})(?: ?-?(100|200|400|800)G?)?", re.I | re.ASCII
)
_USUAL_LANES = 4
_HEADING = re.compile(
    r"(?:link|port|cable|line|data)?[\W_]*(?:(?P<rate>rate|speed|bandwidth|bw|capacity)|delay|latency|(?=[kmgt]bps))"
    r"[\W_]*(?:in[\W_]+)?(?P<unit>\w[\w/ ]*?)?\W*",
    re.IGNORECASE,
)
_SHORT_UNIT = re.compile(r"(?i)[kmgt](?:b[se]?|ig)?")
_UNKNOWN = NOTHING | {"unknown", "auto"}
# Where the fastest link of a fabric can lie, if its rate is a bare number in this unit.
_LIKELY_RANGES = {"Gb/s": (1, 800), "Mb/s": (10**4, 16 * 10**5), "b/s": (10**9, 10**14)}


class Heading(NamedTuple):
    quantity: str
    unit: str


def infiniband_rate_bps(text: str) -> float | None:
    """Of such as 4xNDR, EDR or HDR100."""
    if match := _INFINIBAND.fullmatch(text):
        lanes, generation, total_gbps = match.groups()
        return 1e9 * (int(total_gbps) if total_gbps else int(lanes or _USUAL_LANES) * _LANE_GBPS[generation.upper()])
    return None


@lru_cache(maxsize=1024)
def heading(name: str) -> Heading | None:
    """What a column or attribute holds, if it is a rate or a delay: `speed`, `Rate (Gb/s)`, `delay_ns`."""
    if len(name) > 100 or not (match := _HEADING.fullmatch(name.strip())):
        return None
    unit = match["unit"] or ""
    if unit.lower() == "raw":  # the Internet Topology Zoo's LinkSpeedRaw
        unit = "bps"
    elif unit.isupper() and unit.endswith("BPS"):  # the case of SPEED_MBPS shows nothing
        unit = unit.lower()
    if unit and not (measure_of(unit) or _SHORT_UNIT.fullmatch(unit) or name.rstrip().endswith((")", "]"))):
        return None  # such as rate_limit
    return Heading("rate" if match["rate"] or measure_of(unit) == "rate" else "delay", unit)


@lru_cache(maxsize=1024)
def is_number(text: str) -> bool:
    readings, unit = readings_of(text)
    return bool(readings) and not unit


@lru_cache(maxsize=1024)
def _rate_bps(text: str) -> float:
    return infiniband_rate_bps(text) or parse_rate_bps(text)


_time_ps = lru_cache(maxsize=1024)(parse_time_ps)


class CableReader:
    """Makes cables from their attributes. Values wait for `finish`, as together they show their notation and unit."""

    def __init__(self, listing: Listing, has_semicolons: bool = False) -> None:
        self._listing, self._has_semicolons = listing, has_semicolons
        self._cables: list[Cable] = []
        self._values: list[tuple[Cable, str, Heading, str]] = []
        self._bare_rates: list[tuple[Cable, str]] = []
        self._bare_delays: list[tuple[Cable, str]] = []
        self._ignored: dict[str, None] = {}

    def add(self, line: int, near: End, far: End, attributes: Mapping[str, str]) -> None:
        self._cables.append(cable := Cable(line, near, far))
        given: dict[str, tuple[Cable, str, Heading, str]] = {}
        for name, value in attributes.items():
            if (found := heading(name)) is None:
                self._ignored[name] = None
            elif value.strip().lower() not in _UNKNOWN:
                known = given.get(found.quantity)
                if known is None or found.unit or not known[2].unit:  # one whose name has a unit wins
                    given[found.quantity] = cable, name, found, value.strip()
        self._values += given.values()

    def finish(self) -> list[Cable]:
        in_full = cache(Notation((value for *_, value in self._values), self._has_semicolons).quantity)
        for name in {name: None for _, name, _, value in self._values if "BPS" in name and is_number(value)}:
            self._listing.notes.append(f"{name} is taken to be in bits per second; for bytes, write the unit as GB/s.")
        for cable, name, (quantity, unit), value in self._values:
            try:
                self._set(cable, quantity, in_full(value, unit))
            except ValueError as error:
                raise InputError(f"line {cable.line}: {name}: {error}") from None
        if self._bare_rates:
            self._guess_unit()
        for cable, value in self._bare_delays[:1]:
            fix = f"write it like {value}us, or name the column or attribute delay_us"
            self._listing.problems.append(f"line {cable.line}: the delay {value} has no unit; {fix}")
        if self._ignored:
            self._listing.notes.append(f"These properties of the links are ignored: {some(list(self._ignored), 8)}.")
        return self._cables

    def _set(self, cable: Cable, quantity: str, value: str) -> None:
        if quantity == "rate" and is_number(value):
            self._bare_rates.append((cable, value))
        elif quantity == "rate":
            cable.rate_bps = _rate_bps(value)
        elif is_number(value) and float(value):
            self._bare_delays.append((cable, value))
        else:
            cable.delay_ps = _time_ps(value)

    def _guess_unit(self) -> None:
        cable, fastest = max(self._bare_rates, key=lambda bare: float(bare[1]))
        unit = next((unit for unit, (low, high) in _LIKELY_RANGES.items() if low <= float(fastest) <= high), None)
        if unit is None:
            fix = "write it like 100Gbps, or name the column or attribute rate_gbps or rate_mbps"
            self._listing.problems.append(f"line {cable.line}: the rate {fastest} has no unit; {fix}")
            return
        self._listing.notes.append(f"Rates with no unit, such as {fastest}, are taken to be in {unit}.")
        for cable, value in self._bare_rates:
            try:
                cable.rate_bps = _rate_bps(value + unit)
            except ValueError as error:
                raise InputError(f"line {cable.line}: {error}") from None
