"""Where the model is itself wrong, beside the imported config and the same config with our own behaviour."""

import numpy as np

from validation.markdown import table
from validation.ns3.agreement import Run, reference, run

_EXACT_TIME = {"network.round_down_to": "1ps"}
_OUR_RECOVERY = {"network.timeout": None, "network.ack_priority": "everywhere"}
_HEADER_BYTES = 48


def fast_links() -> str:
    rows = []
    for case, rate_gbps, payload_bytes in (("lone_25g", 25, 1000), ("lone_1sw", 100, 1000), ("lone_400g", 400, 1000)):
        runs = reference(case, "pfc"), run(case, "pfc", {}), run(case, "pfc", _EXACT_TIME)
        rows.append([f"{rate_gbps} Gb/s", *(f"{_wire_gbps(each, payload_bytes):.2f}" for each in runs)])
    under_one = (reference("hadoop50_tree", "dcqcn").slowdowns < 1).mean()
    return f"""\
**Links run fast.** The model rounds each packet's time down to whole nanoseconds. A lone flow's rate on the wire, in
Gb/s, between its two largest sizes:

{table(["Link", "Model", "Imported", "Our default"], rows)}

**Slowdowns under 1.** Its standalone time is not a floor: it ignores that rounding, and charges a whole payload to each
link. {under_one:.0%} of the flows of `hadoop50_tree` under DCQCN beat it, and the model's scripts clamp them to 1. The
FCT file keeps that column; our own `slowdown` divides by the true time alone.
"""


def stranded_flows() -> str:
    rows = []
    for about, case, policy in (
        ("`websearch50_tree`, PFC alone, `ACK_HIGH_PRIO 1`", "websearch50_tree", "pfc_acks_first"),
        ("`poisson_25g`, DCQCN, `ERROR_RATE_PER_LINK 0.001`", "poisson_25g", "dcqcn_lossy"),
    ):
        runs = reference(case, policy), run(case, policy, {}), run(case, policy, _OUR_RECOVERY)
        flows = len(reference(case, "pfc").fct_ns)
        rows.append([about, *(f"{flows - (each.fct_ns < 10**9).sum()} of {flows:,}" for each in runs)])
    return f"""\
**Nothing times out.** A flow that loses its last packet or its last ACK never ends, and is simply absent from the FCT
file. With `ACK_HIGH_PRIO 1` that happens on a lossless fabric too: paused hosts go on sending ACKs, which overflow the
headroom. Flows unfinished after a second:

{table(["Case", "Model", "Imported", "Our default"], rows)}
"""


def overflow() -> str:
    model, ours = reference("one_3gb", "pfc_long"), run("one_3gb", "pfc_long", {})
    return f"""\
**The standalone time overflows** 64 bits above 2.3 GB. For a lone flow of 3 GB the model reports a slowdown of
{model.slowdowns[0]:.2f}. We do not copy that, and write {ours.slowdowns[0]:.2f}.
"""


def _wire_gbps(lone: Run, payload_bytes: int) -> float:
    """The difference between two flows leaves out the round trip."""
    last_two = np.argsort(lone.size_bytes)[-2:]
    wire_bytes = np.diff(lone.size_bytes[last_two]) * (1 + _HEADER_BYTES / payload_bytes)
    return float(8 * wire_bytes[0] / np.diff(lone.fct_ns[last_two])[0])
