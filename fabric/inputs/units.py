"""Quantities as people type them, to plain numbers and back. What parses raises `ValueError` with the fix."""

import re
from decimal import Context, Decimal

PS_PER_S = 10**12
# Engine time is int64 picoseconds; the limit leaves room to add two times.
MAX_TIME_PS = 30 * 86_400 * PS_PER_S
LAST_PS = 45 * 86_400 * 10**12  # no run goes on from here, so that there is room to add to a time
MAX_LONG_TIME_S = 10**11  # on the scheduler's clock, which may count from 1970
MAX_SIZE_BYTES = 10**13
MIN_RATE_BPS, MAX_RATE_BPS = 10**3, 10**14

_MAX_CHARACTERS = 100
_times = Context(prec=150).multiply  # exact for the longest number that is read
_TO_ASCII = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)} | str.maketrans(
    "\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{FIGURE SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
    "\N{MINUS SIGN}\N{MICRO SIGN}\N{GREEK SMALL LETTER MU}\N{GREEK CAPITAL LETTER MU}",
    "    '-uuu",
    "_",
)
_PLAIN = re.compile(r"(\d{1,20}(\.(?!\d{3}(?!\d))\d{1,20})?)([A-Za-z/]{0,9})", re.ASCII)  # most, and quickest
_WHOLE = re.compile(r"(\d{1,20})([a-z]+)", re.ASCII)
_QUANTITY = re.compile(r"([-+]?[\d.,' ]*\d\.?(?:[eE][-+]?\d{1,3})?)\s*([^\d\s,.]\D*)?", re.ASCII)
_NUMBERS = {  # by decimal mark
    mark: re.compile(
        rf"[-+]?(?:[1-9]\d{{0,2}}([{other}' ])\d{{3}}(?:\1\d{{3}})*(?:[{mark}]\d*)?|\d*[{mark}]?\d*(?:[eE].*)?)"
    )
    for mark, other in (".,", ",.")
}
_AS_PLAIN = {".": str.maketrans("", "", ",' "), ",": str.maketrans(",", ".", ".' ")}

_DECIMAL = zip("kmgtpe", ["kilo", "mega", "giga", "tera", "peta", "exa"], strict=True)
_PREFIXES = {"": 1} | {
    name: base**power
    for power, (letter, word) in enumerate(_DECIMAL, start=1)
    for name, base in ((letter, 1000), (word, 1000), (f"{letter}i", 1024), (f"{word[:2]}bi", 1024))
}
_AMOUNT = rf"(?i:({'|'.join(_PREFIXES)}))(b|B|(?i:bits?|bytes?))"
_SIZE_UNIT = re.compile(_AMOUNT, re.ASCII)
_RATE_UNIT = re.compile(_AMOUNT + r"(?i:ps|(?:/|per)s(?:ec(?:ond)?)?)", re.ASCII)
_ETHERNET_UNIT = re.compile(r"(?i:([kmgt])(?:ig|iga|ega|era)?)(?:b|(?i:be|e|bits?|(?:bit)?ethernet))?", re.ASCII)
_PS_PER_UNIT = {
    name: time_ps
    for symbols, words, time_ps in (
        ("ps", "psec picosec picosecond", 1),
        ("ns", "nsec nanosec nanosecond", 10**3),
        ("us", "usec microsec microsecond", 10**6),
        ("ms", "msec millisec millisecond", 10**9),
        ("s", "sec second", PS_PER_S),
        ("", "min minute", 60 * PS_PER_S),
        ("h", "hr hour", 3600 * PS_PER_S),
        ("d", "day", 86_400 * PS_PER_S),
    )
    for name in (*symbols.split(), *words.split(), *(f"{word}s" for word in words.split()))
}

_LONG_UNITS_S = {"d": 86_400, "h": 3600, "min": 60}


def readings_of(text: str) -> tuple[dict[str, str], str]:
    """The number as Python would write it, under each decimal mark that it can have; and its unit.

    There are none of a text that is no quantity, and two that differ of such as 1,234.
    """
    if match := _PLAIN.fullmatch(text):
        return dict.fromkeys("." if match[2] else ".,", match[1]), match[3]
    match = _QUANTITY.fullmatch(text.translate(_TO_ASCII).strip()) if len(text) <= _MAX_CHARACTERS else None
    if match is None:
        return {}, ""
    number = match[1]
    readings = {mark: number.translate(_AS_PLAIN[mark]) for mark, form in _NUMBERS.items() if form.fullmatch(number)}
    return readings, "".join((match[2] or "").split())


def measure_of(unit: str) -> str | None:
    """Whether the word is a unit of size, of rate or of time. Bits count as one of size."""
    unit = "".join(unit.translate(_TO_ASCII).split())
    if unit.lower() in _PS_PER_UNIT:
        return "time"
    return "size" if _SIZE_UNIT.fullmatch(unit) else "rate" if _RATE_UNIT.fullmatch(unit) else None


def quoted(value: object) -> str:
    """For a message, which a damaged file must not fill."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def two_ways(text: str, readings: dict[str, str]) -> ValueError:
    one, other = (f"{float(number):.15g}" for number in readings.values())
    return ValueError(f"{text!r} could be {one} or {other}; write it as one of those, with no thousands separator")


def _split(value: object, example: str, is_whole_if_bare: bool = False) -> tuple[Decimal, str]:
    readings, unit = readings_of(text := str(value))
    if not readings:
        raise ValueError(f'{quoted(value)} is not a number with a unit; write it like "{example}"')
    is_in_doubt = "," in text or (is_whole_if_bare and isinstance(value, str) and not unit)
    if is_in_doubt and len(set(readings.values())) > 1:
        raise two_ways(text, readings)
    number = Decimal(readings.get(".") or readings[","])
    if number < 0:
        raise ValueError(f"{value!r} is negative; give zero or more")
    return number, unit


def _is_bytes(unit: str) -> bool:
    return unit == "B" or unit.lower().startswith("byte")


def parse_size_bytes(value: object) -> int:
    """A size such as "64MB", "64MiB" or 4096."""
    if type(value) is int and 0 <= value <= MAX_SIZE_BYTES:  # a list of flows may have a million
        return value
    number, unit = _split(value, "64MB", is_whole_if_bare=True)
    if unit:
        match = _SIZE_UNIT.fullmatch(unit)
        if match is None:
            raise ValueError(f"{value!r} has no unit of size; use B, kB, MB, GB, TB or KiB, MiB, GiB, TiB")
        if not _is_bytes(match[2]):
            raise ValueError(f'{value!r} is in bits, and sizes are in bytes; use a capital B, as in "64MB"')
        number = _times(number, _PREFIXES[match[1].lower()])
    if number > MAX_SIZE_BYTES:
        raise ValueError(f"{value!r} is over the limit of {format_size(MAX_SIZE_BYTES)}; check the unit")
    if number != int(number) and unit in ("", "B"):
        raise ValueError(f'{value!r} is not a whole number of bytes; add a unit, as in "1.5MB"')
    return round(number)


def parse_rate_bps(value: object, least_bps: float = MIN_RATE_BPS) -> float:
    """A rate such as "100Gbps", "100G" or "12.5GB/s"."""
    number, unit = _split(value, "100Gbps")
    if match := _RATE_UNIT.fullmatch(unit):
        if unit.isupper() and match[2] == "B":
            raise ValueError(f'{value!r} could be bits or bytes; write "100Gbps" or "12.5GB/s"')
        number = _times(number, _PREFIXES[match[1].lower()] * (8 if _is_bytes(match[2]) else 1))
    elif match := _ETHERNET_UNIT.fullmatch(unit):
        number = _times(number, _PREFIXES[match[1].lower()])
    elif number or unit:
        raise ValueError(f'{value!r} has no unit of rate; write it like "100Gbps" or "12.5GB/s"')
    if not least_bps <= float(number) <= MAX_RATE_BPS:
        limits = f"{format_rate(least_bps)} to {format_rate(MAX_RATE_BPS)}"
        raise ValueError(f"{value!r} is outside {limits}; check the unit")
    return abs(float(number))  # not -0


def parse_time_ps(value: object) -> int:
    """A time such as "1us" or "2.5ms"."""
    if (time_ps := _time_ps(value)) > MAX_TIME_PS:
        raise ValueError(f"{value!r} is over the limit of 30 days; check the unit")
    return time_ps


def parse_long_time_s(value: object) -> float:
    """A time on the scheduler's clock, which has no limit of 30 days."""
    if (time_ps := _time_ps(value)) > MAX_LONG_TIME_S * PS_PER_S:
        raise ValueError(f"{value!r} is over the limit of {MAX_LONG_TIME_S:,} s; check the unit")
    return time_ps / PS_PER_S


def _time_ps(value: object) -> int:
    if type(value) is str and (match := _WHOLE.fullmatch(value)) and match[2] in _PS_PER_UNIT:
        return int(match[1]) * _PS_PER_UNIT[match[2]]
    number, unit = _split(value, "10us")
    if number == 0 and not unit:
        return 0
    if unit.lower() not in _PS_PER_UNIT:
        raise ValueError(f'{value!r} has no unit of time; use ps, ns, us, ms, s, min or h, as in "10us"')
    return round(_times(number, _PS_PER_UNIT[unit.lower()]))


def _format(value: float, units: dict[str, float]) -> str:
    rounded = float(f"{value:.4g}")
    name = next((name for name, scale in reversed(units.items()) if rounded >= scale), next(iter(units)))
    return f"{rounded / units[name]:g} {name}"


def format_size(size_bytes: float) -> str:
    return _format(size_bytes, {"B": 1, "kB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12, "PB": 1e15})


def format_rate(rate_bps: float) -> str:
    return _format(rate_bps, {"b/s": 1, "kb/s": 1e3, "Mb/s": 1e6, "Gb/s": 1e9, "Tb/s": 1e12})


def format_time(time_s: float) -> str:
    return _format(time_s, {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1}) if time_s else "0 s"


def long_time_unit(time_s: float) -> tuple[str, float] | None:
    """The longest that it has two of."""
    return next(((unit, unit_s) for unit, unit_s in _LONG_UNITS_S.items() if time_s >= 2 * unit_s), None)


def time_text(time_s: float | None) -> str:
    if time_s is None:
        return "-"
    unit = long_time_unit(time_s)
    return f"{time_s / unit[1]:,.4g} {unit[0]}" if unit else format_time(time_s)
