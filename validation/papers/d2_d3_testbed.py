"""D2 and D3: PFC's unfairness and its victim flow, on the DCQCN paper's testbed."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from validation import figures
from validation.findings import above, below, markdown, near
from validation.series import jain_index, simulate, wire_gbps

MTU_BYTES = 1024
# The paper's switch reserves headroom for 8 priorities on 32 ports, which leaves 6.3 MB of its 12 MB to share.
SWITCH = {"mtu": MTU_BYTES, "buffer": "6.4MB", "pfc": {"alpha": 1, "headroom": "22.4kB"}}
POLICIES: dict[str, dict[str, Any]] = {
    "pfc": {"policy": "pfc", "network": SWITCH},
    "dcqcn": {
        "policy": {"name": "dcqcn", "dcqcn": {"preset": "paper"}},
        "network": SWITCH | {"ecn": {"kmin": "5kB", "kmax": "200kB", "pmax": 0.01}},
    },
}
LABELS = {"pfc": "PFC alone", "dcqcn": "DCQCN"}
DURATIONS_MS = {"pfc": 30, "dcqcn": 100}
SEEDS = {"pfc": range(1, 22), "dcqcn": range(1, 8)}

# Hosts are named for their ToR's number, and a letter.
UNFAIR = [("1a", "4r"), ("2a", "4r"), ("3a", "4r"), ("4a", "4r")]
VICTIM = [("1v", "2v"), ("1a", "4r"), ("1b", "4r"), ("1c", "4r"), ("1d", "4r")]
JOINERS = [("3a", "4r"), ("3b", "4r")]

UNFAIR_SETUP = f"""
    Zhu et al., SIGCOMM 2015, in hardware: two pods of two ToRs and two leaves, under two spines, at 40 Gb/s. We give
    each switch the paper's shared pool, PFC threshold and marking (5 to 200 kB, 1%), and assume 1 us links and 1024 B
    payloads. Endless flows stand for repeated 4 MB writes. Each seed is another ECMP draw: {len(SEEDS["pfc"])} of
    {DURATIONS_MS["pfc"]} ms under PFC alone, and {len(SEEDS["dcqcn"])} of {DURATIONS_MS["dcqcn"]} ms under DCQCN's
    `paper` preset. Rates include headers, and are means over the last quarter of a run.

    Four hosts send to one. The local sender shares the receiver's ToR, and we put one under each other ToR.
"""
TIE = """
    PFC shares a port evenly among its inputs. When ECMP puts one remote sender alone on an uplink, that sender and the
    local one each have an input to themselves, and tie at a third of the link. Some asymmetry that we do not model
    must break the tie in hardware.
"""
VICTIM_SETUP = """
    The same testbed. Four hosts under the first ToR send to a host under the fourth, and then two under the third join
    them. The victim sends from the first ToR to the second, so it shares only its ToR's uplinks with them.
"""


def rates_gbps(pairs: list[tuple[str, str]], policy: str, seeds: Iterable[int], duration_ms: int) -> np.ndarray:
    """A row for each seed, and a column for each flow."""
    # Every run has every host, so that a seed gives a flow the same path whichever others run.
    hosts = sorted({host for pair in UNFAIR + VICTIM + JOINERS for host in pair})
    links = [(f"host{host}", f"tor{host[0]}") for host in hosts]
    links += [(f"tor{tor}", f"leaf{leaf}") for pod in ((1, 2), (3, 4)) for tor in pod for leaf in pod]
    links += [(f"leaf{leaf}", f"spine{spine}") for leaf in (1, 2, 3, 4) for spine in (1, 2)]
    topology = {
        "kind": "graph",
        "hosts": [f"host{host}" for host in hosts],
        "links": [{"ends": ends} for ends in links],
        "link_rate": "40Gbps",
    }
    flows = [{"src": f"host{src}", "dst": f"host{dst}"} for src, dst in pairs]
    runs = (simulate(duration_ms, 250, topology=topology, flows=flows, seed=seed, **POLICIES[policy]) for seed in seeds)
    return np.array([[wire_gbps(run, flow, MTU_BYTES).level for flow in range(len(pairs))] for run in runs])


def unfairness(folder: Path) -> str:
    rates = {policy: rates_gbps(UNFAIR, policy, SEEDS[policy], DURATIONS_MS[policy]) for policy in POLICIES}
    local, remote = rates["pfc"][:, -1], rates["pfc"][:, :-1]
    lead = 100 * float((local / remote.max(axis=1)).min() - 1)
    medians = np.median(rates["dcqcn"], axis=0)
    indices = [jain_index(seed_rates) for seed_rates in rates["dcqcn"]]
    longer = rates_gbps(UNFAIR, "dcqcn", [SEEDS["dcqcn"][np.argmin(indices)]], 400)[0]
    chance = f"""
        Marks are random, and {DURATIONS_MS["dcqcn"] // 4} ms is too short for them to even out. Over 100 ms the worst
        seed's index is {jain_index(longer):.3f}.
    """
    findings = [
        near("PFC: the local sender's best rate", 20, local.max(), "Gb/s", 0.1),
        above("PFC: its least lead over the next sender", "always ahead", lead, "%", 1, TIE),
        near("DCQCN: the local sender's median", 10, medians[-1], "Gb/s", 0.1),
        near("DCQCN: the lowest remote median", 10, medians[:-1].min(), "Gb/s", 0.1),
        above("DCQCN: the lowest Jain index", "equal shares", min(indices), "", 0.98, chance),
    ]
    picture = _draw(folder, "unfairness", rates, "Sender", ["ToR 1", "ToR 2", "ToR 3", "Local"], "Each sender's rate")
    return markdown("D2: PFC's unfairness", UNFAIR_SETUP, findings, picture)


def victim(folder: Path) -> str:
    rates = {
        policy: np.column_stack(
            [
                rates_gbps(pairs, policy, SEEDS[policy], DURATIONS_MS[policy])[:, 0]
                for pairs in (VICTIM, VICTIM + JOINERS)
            ]
        )
        for policy in POLICIES
    }
    pfc, dcqcn = (np.median(rates[policy], axis=0) for policy in POLICIES)
    joined = rates["pfc"][:, 1]
    hashing = f"""
        The victim gets the rate of the incast flows on its uplink, and an even sixth of the receiver's link is 6.7
        Gb/s. Which flows get less depends on the ECMP draw: our seeds give from {joined.min():.1f} to
        {joined.max():.0f} Gb/s, and {(joined <= 4.5).sum()} of {len(joined)} give 4.5 or less. We do not know the
        testbed's hashes, so we cannot say why its median is that low.
    """
    rise = f"""
        It rises, to {dcqcn[1]:.1f} Gb/s. The incast flows on its uplink slow from a quarter of the receiver's link to a
        sixth, and the victim takes what they leave.
    """
    findings = [
        near("PFC: the victim's median", 10, pfc[0], "Gb/s", 0.25),
        near("PFC: with two more senders", 4.5, pfc[1], "Gb/s", 0.25, hashing),
        above("DCQCN: the victim's median", "its due is 20 Gb/s", dcqcn[0], "Gb/s", 18),
        below("DCQCN: its change with two more senders", "none", 100 * abs(dcqcn[1] / dcqcn[0] - 1), "%", 10, rise),
    ]
    picture = _draw(folder, "victim", rates, "Senders under the third ToR", ["0", "2"], "The victim's rate")
    return markdown("D3: the victim flow", VICTIM_SETUP, findings, picture)


def _draw(folder: Path, name: str, rates: dict[str, np.ndarray], x_label: str, ticks: list[str], what: str) -> str:
    figure, axes = figures.panels(1, 2, x_label, "Rate (Gb/s)")
    for ax, (policy, values) in zip(axes, rates.items(), strict=True):
        places = np.arange(len(ticks))
        ax.bar(places, np.median(values, axis=0), 0.7, color=figures.ORANGE, label="Median")
        spread = np.add.outer(np.linspace(-0.25, 0.25, len(values)), places)
        ax.plot(spread.ravel(), values.ravel(), ".", color=figures.BLUE, label="One seed")
        ax.set(title=LABELS[policy], ylim=(0, 1.08 * max(each.max() for each in rates.values())))
        ax.set_xticks(places, ticks)
    return figures.save(figure, folder, f"pfc-{name}", f"{what} under PFC alone and DCQCN")
