"""InfiniBand's congestion control: a FECN comes back as a BECN, which moves the sender down a table of delays.

It follows the parameters of the specification's annex A10, as OpenSM and Linux describe them. The annex gives no
values. The `gran` preset has those of Gran et al., IPDPS 2010, from memory. The defaults keep their timing at any link
rate, with a table that is deep enough for a wider incast.

Departures: the index is kept for each connection, never for a service level; a BECN always rides on an ACK; the table
is a power of the index rather than a list; and the threshold is a queue's length rather than a vendor's code.
"""

from fabric.policy import Ack, Connection, Packet, Port, Timer


class Params:
    threshold_s: float = 2e-6  # a port is congested when this much of its rate waits, and the next besides
    threshold_packets: float = 2.0
    marking_rate: float = 0.0  # the mean number of packets between two marks
    marking_period_s: float = 2e-6  # raises that on a fast link, so that marks are this far apart on average
    packet_size_bytes: int = 0  # smaller payloads are not marked
    victim_mask: bool = True  # a port that leads to a host marks even when it is out of credit
    ccti_increase: int = 1
    ccti_limit: int = 127
    ccti_min: int = 0
    ccti_timer_s: float = 150 * 1.024e-6
    longest_gap_packets: float = 127.0  # the table's last entry, in the time that the line takes for a packet
    table_power: float = 2.0


PRESETS = {
    "scaled": {},
    "gran": {"marking_rate": 1.0, "marking_period_s": 0.0, "packet_size_bytes": 512, "longest_gap_packets": 10.0},
}


def check_params(params: Params) -> None:
    if not (0 <= params.ccti_min <= params.ccti_limit and min(params.ccti_increase, params.ccti_limit) >= 1):
        raise ValueError("ccti_increase and ccti_limit must be at least 1, and ccti_min from 0 to ccti_limit")
    if min(params.threshold_packets, params.marking_rate, params.longest_gap_packets) < 0:
        raise ValueError("threshold_packets, marking_rate and longest_gap_packets must be at least 0")
    if params.ccti_timer_s < 1e-9 or params.table_power <= 0:
        raise ValueError("ccti_timer must be at least 1 ns, and table_power above zero")


class State:
    ccti: int


def on_forward(port: Port, packet: Packet) -> None:
    """A port that is out of credit is a victim of congestion further on, and leaves marking to the root."""
    params, bytes_per_s = port.params, port.line_rate_bps / 8
    is_congested = port.queued_bytes > params.threshold_s * bytes_per_s + params.threshold_packets * port.mtu_bytes
    is_root = port.has_credit or (params.victim_mask and port.faces_host)
    if is_congested and is_root and packet.payload_bytes >= params.packet_size_bytes:
        one_in = max(params.marking_rate + 1, params.marking_period_s * bytes_per_s / port.mtu_bytes)
        if port.random() * one_in < 1:
            port.mark()


def on_start(conn: Connection) -> None:
    set_index(conn, 0)


def on_ack(conn: Connection, ack: Ack) -> None:
    params = conn.params
    if ack.marked:
        if conn.state.ccti == params.ccti_min:
            conn.start_timer(0, params.ccti_timer_s)
        set_index(conn, conn.state.ccti + params.ccti_increase)


def on_timer(conn: Connection, timer: Timer) -> None:
    set_index(conn, conn.state.ccti - timer.periods)
    if conn.state.ccti == conn.params.ccti_min:
        conn.stop_timer(0)


def set_index(conn: Connection, ccti: int) -> None:
    params = conn.params
    conn.state.ccti = min(max(ccti, params.ccti_min), params.ccti_limit)
    gap_packets = params.longest_gap_packets * (conn.state.ccti / params.ccti_limit) ** params.table_power
    conn.rate_bps = conn.line_rate_bps / (1 + gap_packets)
