"""The names, units and legal values of a ConnectX NIC's and a SONiC switch's settings; and a reader of dumps of them.

The NIC's are from the parameter database of NVIDIA's mstflint, and the switch's from SONiC's YANG models and SAI. A
zero period or rate has no stated meaning, and is refused. Sources disagree on the unit of `rpg_byte_reset`, and on
whether `dce_tcp_g` is the gain or its complement, so neither is read.
"""

import re
from pathlib import Path
from typing import NamedTuple

from fabric.inputs.errors import InputError, suggest
from fabric.inputs.files import read_text
from fabric.inputs.units import MAX_SIZE_BYTES
from fabric.tools.tune.knobs import BYTES, COUNT, EXPONENT, FLAG, MEGABITS, MICROSECONDS, PERCENT, Unit


class Setting(NamedTuple):
    key: str  # within [policy.dcqcn], or [network]
    unit: Unit
    least: int
    most: int


_17_BITS = 2**17 - 1
NIC = {
    "rpg_time_reset": Setting("increase_period", MICROSECONDS, 1, _17_BITS),
    "rpg_threshold": Setting("recovery_steps", COUNT, 0, 31),
    "rpg_ai_rate": Setting("additive_rate", MEGABITS, 1, _17_BITS),
    "rpg_hai_rate": Setting("hyper_rate", MEGABITS, 1, _17_BITS),
    "rpg_min_rate": Setting("min_rate", MEGABITS, 1, _17_BITS),
    "rate_reduce_monitor_period": Setting("cut_period", MICROSECONDS, 1, _17_BITS),
    "dce_tcp_rtt": Setting("alpha_period", MICROSECONDS, 1, _17_BITS),
    "clamp_tgt_rate": Setting("clamp_target", FLAG, 0, 1),
    "min_time_between_cnps": Setting("notification_gap", MICROSECONDS, 0, _17_BITS),
}
SWITCH = {
    "green_min_threshold": Setting("ecn.kmin", BYTES, 0, MAX_SIZE_BYTES),
    "green_max_threshold": Setting("ecn.kmax", BYTES, 0, MAX_SIZE_BYTES),
    "green_drop_probability": Setting("ecn.pmax", PERCENT, 0, 100),
    "dynamic_th": Setting("pfc.alpha", EXPONENT, -8, 7),
    "static_th": Setting("pfc.xoff", BYTES, 1, MAX_SIZE_BYTES),
    "xon_offset": Setting("pfc.resume_offset", BYTES, 0, MAX_SIZE_BYTES),
}
UNCERTAIN = {
    "rpg_byte_reset": "sources disagree on its unit",
    "dce_tcp_g": "sources disagree on whether it is the gain or its complement",
}
BUILT_IN = {  # the policy has no parameter for these, and behaves as if they had these values
    "rpg_gd": 11,
    "rpg_min_dec_fac": 50,
    "rpg_max_rate": 0,
    "initial_alpha_value": 1023,
    "rate_to_set_on_first_cnp": 0,
    "clamp_tgt_rate_after_time_inc": 1,
}

_NAMES = [*NIC, *SWITCH, *UNCERTAIN, *BUILT_IN]
# A name, perhaps with mlxconfig's port; then all up to the end of the line, or to where JSON goes on.
_ENTRY = re.compile(
    rf"\b((?:rpg|dce|green)_\w+?|{'|'.join(_NAMES)})(_p\d+)?\b[\"']?\s*[:=,;]?((?:[^,}}]|,(?=\d))*)", re.IGNORECASE
)
_COLOUR_OR_COMMENT = re.compile(r"\x1b\[[\d;]*[mK]|#.*")
_VALUE = re.compile(r"(?:true|false)\((\d)\)|(true|false)|(-?\d{1,15})(?:\.00?)?", re.IGNORECASE)


def read_dumps(paths: list[Path]) -> dict[str, int]:
    """Every known name that the files give. Whatever else a dump holds is passed over."""
    found: dict[str, tuple[int, str]] = {}
    for path in paths:
        lines = enumerate((_COLOUR_OR_COMMENT.sub("", line) for line in read_text(path).splitlines()), start=1)
        entries = [(f"{path}, line {at}", *entry) for at, line in lines for entry in _ENTRY.findall(line)]
        if not entries:
            raise InputError(f"{path}: has no NIC or switch setting; write one a line, as in rpg_time_reset = 300")
        for place, name, port, text in entries:
            name = name.lower()
            value = _value(place, name, text, is_mlxconfig=bool(port))
            earlier, there = found.setdefault(name, (value, place))
            if earlier != value:
                raise InputError(
                    f"{place}: {name} is {value}, but {earlier} in {there}; keep just the port or profile that "
                    "carries the traffic"
                )
    values = {name: value for name, (value, _) in found.items()}
    if {"static_th", "dynamic_th"} <= values.keys():
        raise InputError(f"{found['static_th'][1]}: static_th sets the same threshold as dynamic_th; keep just one")
    if values.get("green_min_threshold", 0) > values.get("green_max_threshold", MAX_SIZE_BYTES):
        raise InputError(f"{found['green_min_threshold'][1]}: green_min_threshold is above the max; swap them")
    return values


def _value(place: str, name: str, text: str, is_mlxconfig: bool) -> int:
    if name not in _NAMES:
        raise InputError(f"{place}: no setting is called {name}; {suggest(name, _NAMES)}")
    words = [_VALUE.fullmatch(word.strip("\"'")) for word in text.split()]
    # mlxconfig -e prints three: the default, the current value and the next boot's.
    if len(words) not in (1, 3 if is_mlxconfig else 1) or not all(words) or not (word := words[len(words) // 2]):
        raise InputError(f"{place}: {name} is {text.strip()!r}; give a whole number with no unit, as the device does")
    value = int(word[2].lower() == "true") if word[2] else int(word[1] or word[3])
    setting = (NIC | SWITCH).get(name)
    if setting and not setting.least <= value <= setting.most:
        raise InputError(f"{place}: {name} cannot be {value}; give {setting.least:,} to {setting.most:,}")
    return value
