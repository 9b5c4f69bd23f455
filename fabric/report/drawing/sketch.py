"""A topology's description as a few lines of ASCII."""

from collections import defaultdict
from typing import Any

from fabric.inputs.units import format_rate
from fabric.inputs.words import counted

MEDIA = {"network": "", "storage": " storage", "nvlink": " NVLink", "pcie": " PCIe"}
_WIDTH = 50
_MOST_RATES = 3
_MOST_ACROSS, _MOST_DOWN = 12, 4


def sketch(topology: dict[str, Any]) -> list[str]:
    return _grid(topology["axes"]) if "axes" in topology else _tiers(topology["tiers"], topology["link_groups"])


def _tiers(tiers: list[dict[str, Any]], groups: list[dict[str, Any]]) -> list[str]:
    bundles = defaultdict(list)
    for group in groups:
        bundles[*group["between"], group["medium"]].append(group)
    labels = [f"{tier['nodes']:,} x {tier['name']}" for tier in tiers]
    margin = max(map(len, labels)) + 2
    lines = []
    for tier, label, below in zip(tiers, labels, [*(tier["name"] for tier in tiers[1:]), None], strict=True):
        lines.append(label.ljust(margin) + _marks("o" if tier["name"] in ("host", "storage") else "[]", tier["nodes"]))
        own = {key: bundle for key, bundle in bundles.items() if key[0] == tier["name"]}
        # Links within the row come first, and those to the next row last.
        for (upper, lower, medium), bundle in sorted(own.items(), key=lambda item: item[0][1] == below):
            sign, where = (
                ("-", " among them") if upper == lower else ("|", "") if lower == below else (":", f" to {lower}")
            )
            lines += [f"{'':{margin}}{sign} {words}{MEDIA[medium]}{where}" for words in _links(bundle)]
    return lines


def _marks(mark: str, count: int) -> str:
    room = _WIDTH // (len(mark) + 1)
    return " ".join([mark] * count if count <= room else [*[mark] * (room - 3), "...", mark])


def _links(bundle: list[dict[str, Any]]) -> list[str]:
    if len(bundle) <= _MOST_RATES:
        return [f"{counted(group['links'], 'link')} of {format_rate(group['rate_bps'])}" for group in bundle]
    slowest, fastest = (format_rate(bundle[end]["rate_bps"]) for end in (0, -1))
    return [f"{counted(sum(group['links'] for group in bundle), 'link')} of {slowest} to {fastest}"]


def _grid(axes: list[dict[str, Any]]) -> list[str]:
    """The plane of the first two axes that have any length. A loose end wraps round."""
    point = {"name": "", "size": 1, "wraps": False}
    across, down = [*(axis for axis in axes if axis["size"] > 1), point, point][:2]
    columns, rows = _shown(across["size"], _MOST_ACROSS), _shown(down["size"], _MOST_DOWN)
    end = "-" if across["wraps"] else " "
    nodes = end + "---".join("o" if is_shown else "~" for is_shown in columns) + end
    bars, gap = (" " + "   ".join(mark if is_shown else " " for is_shown in columns) for mark in "|:")
    lines = [line for is_shown in rows for line in (bars, nodes if is_shown else gap)][1:]
    lines = [bars, *lines, bars] if down["wraps"] else lines
    plane = " x ".join(axis["name"] for axis in (across, down) if axis["name"])
    shapes = ", ".join(f"{axis['name']} {axis['size']:,}{' (ring)' * axis['wraps']}" for axis in axes)
    return [
        *(line.rstrip() for line in lines),
        f"Axes: {shapes}." + f" Shown: {plane}." * (len(axes) > 2 and bool(plane)),
    ]


def _shown(size: int, most: int) -> list[bool]:
    return [True] * size if size <= most else [*[True] * (most - 2), False, True]
