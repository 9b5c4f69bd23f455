"""The tables that explain the tail. They have no rows unless the scenario asks."""

from typing import Any

import numpy as np

from fabric.engine.packet.plan.model import Model
from fabric.engine.packet.state.codes import CONNECTIONS, CONTENTS, TRIPS
from fabric.engine.packet.state.tails import COUNTS_PER_PORT, Count, Gap, Split, Stall, Trip
from fabric.engine.state import MESSAGES, SPANS
from fabric.native.records import dtype_of, i32, new_table
from fabric.workload.program import Program

TAIL_ROWS: dict[int, dict[str, Any]] = {
    MESSAGES: {"openings": Split, "leads": Split, "message_splits": Split},
    SPANS: {"span_splits": Split},
    CONNECTIONS: {"gaps": Gap, "totals": Split},
    CONTENTS: {"trip_of": i32},
    TRIPS: {"trips": Trip, "departures": Split},
}


def tail_tables(model: Model) -> dict[str, np.ndarray]:
    explains = model.scenario.output.explain_tail
    ports = len(model.fabric.ports) * explains
    return {name: np.zeros(0, dtype_of(row)) for tables in TAIL_ROWS.values() for name, row in tables.items()} | {
        "owners": owners_of_ranks(model.program) if explains else np.zeros(0, np.int32),
        "stalls": new_table(Stall, ports * len(model.lanes)),
        "counts": new_table(Count, ports * COUNTS_PER_PORT),
        "chains": new_table(Split, len(model.program.ops) * explains),
    }


def tags_of(program: Program) -> list[str | None]:
    return list(dict.fromkeys(program.flow_tags))


def owners_of_ranks(program: Program) -> np.ndarray:
    numbers = {tag: len(program.jobs) + number for number, tag in enumerate(tags_of(program))}
    owners = program.ranks["job"].copy()
    owners[len(owners) - len(program.flow_tags) :] = [numbers[tag] for tag in program.flow_tags]
    return owners
