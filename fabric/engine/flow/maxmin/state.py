"""The solver's tables. All start as zeros.

A flow is a run of crossings, each of which puts a share of its rate on a link. To cap a flow's rate, let it cross a
link of its own.
"""

from fabric.engine.core.executor.state import Status
from fabric.engine.core.heap import Entry
from fabric.jit.records import Frame, Record, Table, f64, flag, i32, i64


class Link(Record):
    capacity_bps: f64
    level_bps: f64  # the rate of the flows that it limits
    first_crossing: i32  # if it has any
    crossings: i32
    limited: i32  # the flows whose bottleneck it is

    # While solving.
    rising: i32  # crossings whose rate is not yet fixed
    rising_share: f64
    spare_bps: f64  # for those
    round: i64  # the last that came to it
    is_open: flag  # in that round, its level may change
    is_passed: flag  # and the water has passed its old level
    is_touched: flag


class Crossing(Record):
    share: f64
    link: i32
    flow: i32
    next: i32  # on its link, while the flow runs; likewise the next
    previous: i32


class Flow(Record):
    rate_bps: f64
    round: i64  # the last that fixed its rate
    first_crossing: i32
    crossings: i32
    bottleneck: i32  # none until it has a rate
    is_running: flag
    is_new: flag


class Progress(Record):
    is_solving: flag  # a solve was paused
    round: i64
    water_bps: f64
    new_flows: i64  # how long each list is
    touched_links: i64
    changed_flows: i64
    steps: i64  # of this solve: first one for each new flow and touched link


class Sharing(Frame):
    progress: Progress
    status: Status
    links: Table[Link]
    crossings: Table[Crossing]
    flows: Table[Flow]
    new_flows: Table[i32]  # room for every flow
    changed_flows: Table[i32]  # likewise; those to which the last `solve` gave a new rate or bottleneck
    touched_links: Table[i32]  # room for every link
    levels: Table[Entry]  # room for two of every link, and two more
