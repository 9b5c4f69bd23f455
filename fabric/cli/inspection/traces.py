"""The page that `inspect` shows of a trace."""

from collections import defaultdict
from typing import Any

from rich.console import Group

from fabric.cli.inspection.words import span
from fabric.inputs.units import format_size, format_time
from fabric.inputs.words import counted
from fabric.report.terminal.parts import bullets, page, table, text


def trace_page(trace: dict[str, Any]) -> Group:
    facts = [_ranks(trace["ranks"], trace["world_size"])]
    facts.append(counted(trace["layers"], "layer") if "layers" in trace else counted(trace["steps"], "step"))
    if trace["groups"]:
        facts.append(counted(len(trace["groups"]), "group"))
    if "records" in trace:
        facts.append(counted(trace["records"]["whole"], "whole record"))
    facts += [f"{count:,} {word}" for word, count in trace.get("dependencies", {}).items() if count]
    if trace["recorded_step_s"] is not None:
        facts.append(f"recorded step {format_time(trace['recorded_step_s'])}")
    heading = Group(text(f"{trace['path']}: a trace ({trace['format']})", "bold"), text(", ".join(facts)))
    tables = [_operations(trace["per_rank"]), *[_as_written(trace[key]) for key in ["as_written"] if trace.get(key)]]
    return page(heading, *tables, bullets("Assumptions", trace["assumptions"]))


def groups_page(found: dict[str, Any]) -> Group:
    heading = text(f"{found['path']}: a group file ({found['format']})", "bold")
    return Group(heading, text(f"{counted(found['count'], 'group')} over {counted(found['ranks'], 'rank')}"))


def _ranks(recorded: int, world_size: int | None) -> str:
    if world_size is None:
        return "any number of ranks"
    return counted(recorded, "rank") + (f" of {world_size:,}" if recorded != world_size else "")


def _as_written(collectives: dict[str, dict[str, int]]) -> Group:
    rows = [[name, f"{totals['count']:,}", format_size(totals["bytes"])] for name, totals in collectives.items()]
    return table(["As written", "count", "size in all"], rows)


def _operations(per_rank: dict[str, dict[str, Any]]) -> Group:
    by_kind = defaultdict(list)
    for operations in per_rank.values():
        for kind, totals in operations.items():
            if totals["count"]:
                by_kind[kind].append(totals)
    rows = [
        [kind, f"{len(ranks):,}", span([f"{count:,}" for count in sorted(r["count"] for r in ranks)]), _amount(ranks)]
        for kind, ranks in by_kind.items()
    ]
    return table(["Operation", "ranks", "count on each", "input or time on each"], rows)


def _amount(ranks: list[dict[str, Any]]) -> str:
    key, shown = ("time_s", format_time) if "time_s" in ranks[0] else ("bytes", format_size)
    amounts = [totals[key] for totals in ranks]
    return "not recorded" if None in amounts else span([shown(amount) for amount in sorted(amounts)])
