"""The model's page of validation/results."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from validation.markdown import table
from validation.ns3 import flaws
from validation.ns3.agreement import LONE_TOLERANCE, METRICS, POLICIES, Check, all_cases, check
from validation.ns3.figures import draw_errors, draw_slowdowns
from validation.ns3.misses import explained


def write_section(figures: Path) -> str:
    cases = all_cases()
    check("lone_400g", "pfc")  # so that the engine is compiled once, and not by every worker
    with ProcessPoolExecutor(min(os.cpu_count() or 1, 8), multiprocessing.get_context("spawn")) as pool:
        texts = [pool.submit(flaw) for flaw in (flaws.fast_links, flaws.stranded_flows, flaws.overflow)]
        checks = list(pool.map(check, *zip(*cases, strict=True)))
        return _text(checks, [text.result() for text in texts], figures)


def _text(checks: list[Check], flaw_texts: list[str], figures: Path) -> str:
    lone, loaded = [each for each in checks if each.is_lone], [each for each in checks if not each.is_lone]
    misses, flaw_text = [each for each in checks if not each.passes], "\n".join(flaw_texts)
    draw_errors(loaded, figures / "ns3_errors.png")
    draw_slowdowns(loaded, ["websearch50", "hadoop50"], figures / "ns3_slowdowns.png")
    return f"""\
## Agreement with ns-3

The reference is the ns-3 RDMA model of the HPCC paper.
[validation/ns3/cases](../ns3/cases/README.md) describes each case, and holds its inputs and the model's
results. fabricsim [runs the same config files](../../docs/reference/formats.md#ns-3-configs), on the same paths,
and the two FCT files are compared.

**{len(checks) - len(misses)} of {len(checks)} checks are within tolerance.** A lone flow must be within \
{LONE_TOLERANCE:.1%}. PFC alone must be within 2% on mean
FCT and makespan, and 7% on p99 slowdown; the other policies, averaged over three seeds, within 5% and 15%. The size of
the error over the cases with competing flows, as median and worst:

{_overview(loaded)}

![The error in each case](ns3_errors.png)

![Slowdown by flow size, in both simulators](ns3_slowdowns.png)

### Misses

Each reference is one run, and a makespan is the fate of one flow. The model's reruns have another random stream, and
starts shifted by 0 to 10 ns. A miss is put down to chance only if we are within tolerance of the mean of all the
model's runs. Ranges are relative to the reference.

{explained(misses)}

### Lone flows

The worst error of any one flow's FCT:

{_lone_table(lone)}

### Competing flows

Each cell is ns-3 / fabricsim, and the error. Slowdowns are by the model's standalone time, unclamped, and percentiles
are interpolated. Pause frames have no tolerance.

{table(["Case", "Policy", "Mean FCT (us)", "Makespan (us)", "p99 slowdown", "Pauses", ""], map(_row, loaded))}

### Where the model is wrong

An imported config copies the first of these. "Our default" is the same config with fabricsim's own setting.

{flaw_text}"""


def _overview(checks: list[Check]) -> str:
    rows = []
    for policy in POLICIES:
        own = [each for each in checks if each.policy == policy]
        errors = abs(np.array([each.errors for each in own]))
        cells = [f"{np.median(column):.2%}, {column.max():.2%}" for column in errors.T]
        rows.append([policy, f"{sum(each.passes for each in own)} of {len(own)}", *cells])
    return table(["Policy", "Within tolerance", *METRICS], rows)


def _lone_table(checks: list[Check]) -> str:
    rows: dict[str, list[str]] = {}
    for each in checks:
        error = f"{abs(each.flow_errors).max():.3%}" if each.has_same_flows else "other flows"
        largest = each.reference.size_bytes.argmax(), each.runs[0].size_bytes.argmax()
        times = f"{each.reference.fct_ns[largest[0]]:,} / {each.runs[0].fct_ns[largest[1]]:,}"
        rows.setdefault(each.case, [f"`{each.case}`", times]).append(error if each.passes else f"**{error}, miss**")
    return table(["Case", "Largest flow under pfc (ns), ns-3 / fabricsim", *POLICIES], rows.values())


def _row(found: Check) -> list[str]:
    cells = [
        f"{theirs / scale:,.{digits}f} / {ours / scale:,.{digits}f}, {'**' * is_out}{error:+.1%}{'**' * is_out}"
        for theirs, ours, error, is_out, (scale, digits) in zip(
            found.reference.metrics,
            found.ours,
            found.errors.round(3) + 0.0,  # no negative zero
            (abs(found.errors) > found.tolerances).tolist(),
            ((1000, 1), (1000, 0), (1, 2)),
            strict=True,
        )
    ]
    pauses = f"{found.reference.pauses:,} / {np.mean([run.pauses for run in found.runs]):,.0f}"
    return [f"`{found.case}`", found.policy, *cells, pauses, "" if found.passes else "**miss**"]
