"""MLTCP (Rajasekaran et al., HotNets 2024), on DCTCP.

A window grows faster late in an iteration, so jobs that share a link slide apart until they take turns.
"""

from fabric.policies.dctcp import *

from fabric.policies import dctcp
from fabric.policy import Ack, Connection, Message


class State(dctcp.State):
    iteration: int
    posted_bytes: int  # in this iteration
    iteration_bytes: int  # in the last


def on_message(conn: Connection, message: Message) -> None:
    state = conn.state
    if message.iteration != state.iteration:
        state.iteration, state.iteration_bytes, state.posted_bytes = message.iteration, state.posted_bytes, 0
    state.posted_bytes += message.size_bytes


def on_ack(conn: Connection, ack: Ack) -> None:
    state, before = conn.state, conn.state.packets
    dctcp.on_ack(conn, ack)
    if state.packets > before and state.iteration_bytes:
        done = min((state.posted_bytes - conn.remaining_bytes) / state.iteration_bytes, 1.0)
        dctcp.set_window(conn, before + (state.packets - before) * (0.25 + 1.75 * done))
