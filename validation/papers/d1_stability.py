"""D1: DCQCN's fixed points and stability, in its fluid model and in the packet engine."""

from pathlib import Path

from validation import figures
from validation.findings import above, below, markdown, near, stability
from validation.markdown import paragraphs, table
from validation.papers import stepwise
from validation.papers.fluid import Dcqcn
from validation.series import PAPER_MTU_BYTES, Series, many_to_one, queue_kb, simulate

DURATION_MS = 200
PUBLISHED_KB = {2: 20, 10: 120, 64: 1150}  # read from the paper's plots
DELAYS_US = 4, 85
Cases = dict[tuple[int, int], Series]  # by flows and delay
LONG_RAMP = {"kmax": 1955, "pmax": 0.1}  # the slope of 5 to 200 kB at 1%, ten times as far

SETUP = f"""
    Zhu et al., "ECN or Delay", CoNEXT 2016. Flows start at line rate into one 40 Gb/s port, with 1000 B packets, the
    `paper` preset and no pauses, for {DURATION_MS} ms. The loop delay is four link delays. Marking rises from 5 kB with
    the paper's slope, 1% at 200 kB, and the ramp goes on to 10%, as it does in the authors' script. The fluid
    model is integrated by scipy. A level is the mean over the last quarter of a run, and a swing is the range there
    from p1 to p99. Random marks make a packet queue swing at any delay, so it is judged by what the delay adds.
"""


def packet_queue_kb(model: Dcqcn, duration_ms: int = DURATION_MS) -> Series:
    ecn = {"kmin": f"{model.kmin}kB", "kmax": f"{model.kmax}kB", "pmax": model.pmax}
    result = simulate(
        duration_ms,
        step_us=10,
        **many_to_one(model.flows, "40Gbps", round(model.delay_s * 1e6 / 4, 6)),
        network={"mtu": PAPER_MTU_BYTES, "ecn": ecn, "buffer": "4GB"},
        policy={"name": "dcqcn", "dcqcn": {"preset": "paper", "additive_rate": f"{model.step * 8000:.0f}bps"}},
    )
    return queue_kb(result)


def section(folder: Path) -> str:
    models = {(n, us): Dcqcn(n, us * 1e-6, **LONG_RAMP) for us in DELAYS_US for n in PUBLISHED_KB}
    fluid = {key: model.queue_kb(DURATION_MS / 1e3) for key, model in models.items()}
    packet = {key: packet_queue_kb(model) for key, model in models.items()}
    findings = [near(f"Fluid level, {n} flows", kb, fluid[n, 4].level, "kB", 0.1) for n, kb in PUBLISHED_KB.items()]
    findings += [near(f"Packet level, {n} flows", kb, packet[n, 4].level, "kB", 0.25) for n, kb in PUBLISHED_KB.items()]
    findings += [
        stability(f"Fluid swing, {n} flows, {us} us", queue, (n, us) != (10, 85)) for (n, us), queue in fluid.items()
    ]
    retuned = Dcqcn(10, 100e-6, kmax=1000, step=10e6 / 8000).queue_kb(DURATION_MS / 1e3)
    findings.append(stability("Fluid swing, 10 flows, 100 us, Rai 10 Mb/s, Kmax 1000 kB", retuned, True))
    steps = {key: stepwise.queue_kb(model, DURATION_MS / 1e3) for key, model in models.items()}
    by_sent = stepwise.queue_kb(models[64, 85], DURATION_MS / 1e3, by_departures=False)
    causes = {
        2: "",
        10: """
            Random marks alone already swing this queue down to empty at 4 us, which hides what the delay adds. The
            stepwise model below shows the same. The paper has no packet run at 4 us to compare with.
        """,
        64: f"""
            The fluid model counts marks on the packets that a flow sends, so a faster flow draws more at once, which
            damps the loop. A switch marks the packets that leave, and those keep to the link's rate. The stepwise model
            swings by {by_sent.swing:,.0f} kB with the first count, and by {steps[64, 85].swing:,.0f} kB with the
            second; the engine, by {packet[64, 85].swing:,.0f} kB. The paper's claim is for the fluid model.
        """,
    }
    for n, cause in causes.items():
        judge, published = (above, "oscillates") if n == 10 else (below, "settles")
        growth = packet[n, 85].swing / packet[n, 4].swing
        findings.append(judge(f"Packet swing, 85 us over 4 us, {n} flows", published, growth, "times", 2, cause))
    notes = _beside_the_steps(packet, steps), _with_the_jump(), _draw(folder, models, fluid, packet)
    return markdown("D1: DCQCN's fixed points and stability", SETUP, findings, *notes)


def _beside_the_steps(packet: Cases, steps: Cases) -> str:
    introduction = """
        A stepwise model checks the packet figures: the published rule, flow by flow and with random marks, on a fluid
        queue. It shares no code with the engine or the policy.
    """
    rows = [
        [name, *(f"{queue.level:,.0f}, {queue.swing:,.0f}" for queue in queues.values())]
        for name, queues in (("Packet engine", packet), ("Stepwise model", steps))
    ]
    header = ["Level and swing, kB", *(f"{n} flows, {us} us" for n, us in packet)]
    return f"{paragraphs(introduction)}\n\n{table(header, rows)}"


def _with_the_jump() -> str:
    model = Dcqcn(64)
    fluid, packet = model.queue_kb(0.1).late, packet_queue_kb(model, 100).late
    return paragraphs(f"""
        The 64-flow level needs the long ramp. With the jump to certain marking at 200 kB that the paper's equations
        state, the fluid queue swings from {fluid.min():.0f} to {fluid.max():.0f} kB, and the packet queue from
        {packet.min():.0f} to {packet.max():.0f} kB.
    """)


def _draw(folder: Path, models: dict[tuple[int, int], Dcqcn], fluid: Cases, packet: Cases) -> str:
    figure, axes = figures.panels(2, 3, "Time (ms)", "Queue (kB)")
    for ax, (key, model) in zip(axes, models.items(), strict=True):
        fixed_kb = model.fixed_queue_kb()
        ax.plot(packet[key].times_ms, packet[key].values, color=figures.ORANGE, lw=0.6, label="Packet engine")
        ax.plot(fluid[key].times_ms, fluid[key].values, color=figures.BLUE, lw=0.8, label="Fluid model")
        ax.axhline(fixed_kb, color=figures.BLACK, ls=":", label="Fixed point")
        ax.set(title=f"{key[0]} flows, {key[1]} us", ylim=(0, 1.3 * fixed_kb + 1.2 * packet[key[0], 85].swing))
    return figures.save(figure, folder, "dcqcn-stability", "DCQCN's queue in the fluid model and the packet engine")
