"""Quantities as people type them, to plain numbers and back."""

import re
from decimal import Context, Decimal

PS_PER_S = 10**12
# Engine time is int64 picoseconds; the limit leaves room to add two times.
MAX_TIME_PS = 30 * 86_400 * PS_PER_S
MAX_SIZE_BYTES = 10**13
MIN_RATE_BPS, MAX_RATE_BPS = 10**3, 10**14

_times = Context(prec=150).multiply  # exact for the longest number that is read
_QUANTITY = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?)\s*([^\d\s,.][^\d]*)?")
_DECIMAL = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12, "p": 10**15, "e": 10**18}
_BINARY = {f"{prefix}i": 1024**power for power, prefix in enumerate("kmgtpe", start=1)}
_PREFIXES = _DECIMAL | _BINARY
_PREFIX = "(?i:(|[kmgtpe]i?))"
_SIZE_UNIT = re.compile(_PREFIX + r"(b|B|(?i:bits?|bytes?))")
_RATE_UNIT = re.compile(_PREFIX + r"(b|B|(?i:bits?|bytes?))(?i:ps|/s|/sec)")
_ETHERNET_UNIT = re.compile(r"(?i:([kmgt])(?:be|e|bit)?)")
_PS_PER_UNIT = {
    "ps": 1,
    "ns": 10**3,
    "us": 10**6,
    "ms": 10**9,
    "s": PS_PER_S,
    "sec": PS_PER_S,
    "min": 60 * PS_PER_S,
    "h": 3600 * PS_PER_S,
    "d": 86_400 * PS_PER_S,
}


def _split(value: object, example: str) -> tuple[Decimal, str]:
    text = str(value).strip().replace("_", "")
    match = None if isinstance(value, bool) or len(text) > 100 else _QUANTITY.fullmatch(text)
    if match is None:
        advice = "use a decimal point and no thousands separator, as in" if "," in text else "write it like"
        raise ValueError(f'{value!r} is not a number with a unit; {advice} "{example}"')
    number = Decimal(match[1])
    if number < 0:
        raise ValueError(f"{value!r} is negative; give zero or more")
    return number, "".join((match[2] or "").split())


def _is_bytes(unit: str) -> bool:
    return unit == "B" or unit.lower().startswith("byte")


def parse_size_bytes(value: object) -> int:
    """A size such as "64MB", "64MiB" or 4096. Raises `ValueError` with the fix."""
    number, unit = _split(value, "64MB")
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
    """A rate such as "100Gbps", "100G" or "12.5GB/s". Raises `ValueError` with the fix."""
    number, unit = _split(value, "100Gbps")
    if match := _RATE_UNIT.fullmatch(unit):
        if unit.isupper() and unit.endswith("BPS"):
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
    """A time such as "1us" or "2.5ms". Raises `ValueError` with the fix."""
    number, unit = _split(value, "10us")
    if number == 0 and not unit:
        return 0
    unit = unit.replace("\N{MICRO SIGN}", "u").replace("\N{GREEK SMALL LETTER MU}", "u").lower()
    if unit not in _PS_PER_UNIT:
        raise ValueError(f'{value!r} has no unit of time; use ps, ns, us, ms, s, min or h, as in "10us"')
    time_ps = round(_times(number, _PS_PER_UNIT[unit]))
    if time_ps > MAX_TIME_PS:
        raise ValueError(f"{value!r} is over the limit of 30 days; check the unit")
    return time_ps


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
