"""T2 and T3: where TIMELY's flows end up, as published and as patched, in its fluid model and in the packet engine."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from validation import figures
from validation.findings import above, below, markdown, near, stability
from validation.papers.fluid import Timely
from validation.papers.t1_incast import TRIAL_POLICY
from validation.series import ACK_BYTES, PAPER_MTU_BYTES, Series, many_to_one, queue_kb, simulate, wire_gbps

STARTS = {
    "5 + 5 Gb/s": Timely((5, 5)),
    "5 + 5 Gb/s, 10 ms apart": Timely((5, 5), last_start_s=0.01),
    "7 + 3 Gb/s": Timely((7, 3)),
}
PUBLISHED_KB = {2: 78, 10: 141, 40: 375}
BASE_RTT_KB = 4e-6 * Timely.capacity + 2 * (1000 + ACK_BYTES) / 1e3  # what the link carries in an empty round trip
ORIGINAL_MS, PATCHED_MS = 100, 200

ORIGINAL_SETUP = f"""
    "ECN or Delay" again: two flows into one 10 Gb/s port, with 1 us links, 1000 B packets, 16 kB segments and the `zhu`
    preset, for {ORIGINAL_MS} ms. A split is the faster flow's share over the last quarter. Published figures are read
    from the paper's plots. The splits themselves are chance, so the test is that they differ.
"""
PATCHED_SETUP = f"""
    The same, with the `patched` preset, for {PATCHED_MS} ms. Two flows start at 7 and 3 Gb/s, and more start at equal
    shares. The fluid model takes the round trip to be the queue alone, so the published level for packets is the
    paper's formula less the {BASE_RTT_KB:.1f} kB that the link carries in an empty round trip.
"""

Run = tuple[Series, list[Series]]  # the queue in kB, and the flows' rates in Gb/s


def packet_run(model: Timely, duration_ms: int, **params: Any) -> Run:
    """The packet engine, set up as the fluid model is."""
    keys = many_to_one(len(model.start_gbps) * model.copies, "10Gbps")
    keys["flows"][-1]["start"] = f"{model.last_start_s}s"
    keys["network"] = {"mtu": PAPER_MTU_BYTES, "buffer": "1GB"}
    params = {
        "preset": "patched" if model.patched else "zhu",
        "segment": 16 * PAPER_MTU_BYTES,
        "start_rate": f"{model.start_gbps[0]}Gbps",
        "second_start_rate": f"{model.start_gbps[-1]}Gbps",
    } | params
    result = simulate(duration_ms, 20, **keys, policy={"name": TRIAL_POLICY, "timely_trial": params})
    rates = [wire_gbps(result, flow, PAPER_MTU_BYTES) for flow in range(len(model.start_gbps))]
    return queue_kb(result), rates


def split_percent(run: Run) -> float:
    levels = [rate.level for rate in run[1]]
    return 100 * max(levels) / sum(levels)


def patched_model(flows: int) -> Timely:
    return Timely((7, 3), patched=True) if flows == 2 else Timely((10 / flows,), copies=flows, patched=True)


def original(folder: Path) -> str:
    fluid = {name: model.queue_and_rates(ORIGINAL_MS / 1e3) for name, model in STARTS.items()}
    packet = {name: packet_run(model, ORIGINAL_MS) for name, model in STARTS.items()}
    small = packet_run(Timely((7, 3)), ORIGINAL_MS, bursts=True)
    large = packet_run(Timely((5, 5)), ORIGINAL_MS, bursts=True, segment=64 * PAPER_MTU_BYTES)
    findings = [stability("Fluid swing, 5 + 5 Gb/s", fluid["5 + 5 Gb/s"][0], settles=False)]
    for engine, runs in (("Fluid", fluid), ("Packet", packet)):
        splits = [split_percent(run) for run in runs.values()]
        name = f"{engine} splits ({', '.join(f'{split:.0f}%' for split in splits)}): their range"
        findings += [
            near(f"{engine} queue's peak, 5 + 5 Gb/s", 70, runs["5 + 5 Gb/s"][0].late.max(), "kB", 0.25),
            above(name, "about 57%, 70%, 70%", float(np.ptp(splits)), "points", 10),
        ]
    longer = [split_percent(packet_run(Timely((7, 3)), 1000, bursts=bursts)) for bursts in (True, False)]
    wander = f"""
        Bursts draw the flows together, but to no one point, so the split wanders about the criterion. Over a second it
        is {longer[0]:.0f}% with bursts and {longer[1]:.0f}% without.
    """
    jittered = packet_run(Timely((5, 5)), ORIGINAL_MS, bursts=True, segment=64 * PAPER_MTU_BYTES, mean_noise="50ns")
    lockstep = f"""
        The engine has no jitter. Both flows reach the rate floor in step, their bursts collide in the same way each
        time, and the gradient decays towards zero from above, so neither rises: one of the paper's infinitely many
        fixed points. With up to 100 ns of noise on the round trip, they climb to {_fastest(jittered):.2f} Gb/s.
    """
    findings += [
        below("16 kB bursts from 7 + 3 Gb/s: the split", "about 50%", split_percent(small), "%", 55, wander),
        below("64 kB bursts from 5 + 5 Gb/s: the late rate", "a deep cut", _fastest(large), "Gb/s", 1),
        near("64 kB bursts: the same, after the slow climb", 0.5, _fastest(large), "Gb/s", 0.25, lockstep),
    ]
    figure, axes = figures.panels(2, 3, "Time (ms)", "Rate (Gb/s)")
    runs = {f"Packets: {name}": run for name, run in packet.items()}
    runs |= {"Fluid: 7 + 3 Gb/s": fluid["7 + 3 Gb/s"], "16 kB bursts: 7 + 3": small, "64 kB bursts: 5 + 5": large}
    for ax, (title, (_, rates)) in zip(axes, runs.items(), strict=True):
        for rate, colour, dash, label in zip(rates, (figures.BLUE, figures.ORANGE), "-:", "12", strict=True):
            smooth = rate.averaged(50 if "64" not in title else 250)
            ax.plot(smooth.times_ms, smooth.values, dash, color=colour, label=f"Flow {label}")
        ax.set(title=title, ylim=(0, 10.3))
    picture = figures.save(figure, folder, "timely-starts", "Two TIMELY flows from different starts")
    return markdown("T2: TIMELY has no one fixed point", ORIGINAL_SETUP, findings, picture)


def patched(folder: Path) -> str:
    models = {flows: patched_model(flows) for flows in (*PUBLISHED_KB, 64)}
    fluid = {flows: model.queue_and_rates(PATCHED_MS / 1e3) for flows, model in models.items()}
    packet = {flows: packet_run(model, PATCHED_MS) for flows, model in models.items()}
    gentle = replace(models[40], blend_slope=0.5).queue_and_rates(PATCHED_MS / 1e3)[0]
    slope = f"""
        The paper's equations blend increase and decrease with a slope of 2, which we use; the script behind its limit
        of 40 flows has 0.5. With that, the level is {gentle.level:.0f} kB and the swing
        {gentle.swing / gentle.level:.0%}.
    """
    bounded = """
        The queue does oscillate, as the figure shows, but by less than the criterion: the blend saturates, which bounds
        the swing. The paper predicts instability here, and gives no size for it.
    """
    findings = []
    for engine, runs, offset_kb in (("Fluid", fluid, 0.0), ("Packet", packet, BASE_RTT_KB)):
        causes = {40: slope} if runs is fluid else {64: bounded}
        findings.append(near(f"{engine} split from 7 + 3 Gb/s", 50, split_percent(runs[2]), "%", 0.02))
        for flows, kb in PUBLISHED_KB.items():
            findings.append(
                near(
                    f"{engine} level, {flows} flows",
                    kb - offset_kb,
                    runs[flows][0].level,
                    "kB",
                    0.05,
                    causes.get(flows, ""),
                )
            )
        findings += [
            stability(f"{engine} swing, {flows} flows", queue, flows <= 40, causes.get(flows, ""))
            for flows, (queue, _) in runs.items()
        ]
    figure, axes = figures.panels(2, 2, "Time (ms)", "Queue (kB)")
    for ax, flows in zip(axes, models, strict=True):
        for runs, colour, label in ((fluid, figures.BLUE, "Fluid model"), (packet, figures.ORANGE, "Packet engine")):
            queue = runs[flows][0]
            ax.plot(queue.times_ms, queue.values, color=colour, lw=0.8, label=label)
        ax.set(title=f"{flows} flows", ylim=(0, None))
    picture = figures.save(figure, folder, "timely-patched", "Patched TIMELY's queue by the number of flows")
    return markdown("T3: patched TIMELY's fixed point", PATCHED_SETUP, findings, picture)


def _fastest(run: Run) -> float:
    return max(rate.level for rate in run[1])
