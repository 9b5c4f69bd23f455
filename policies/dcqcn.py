"""DCQCN: switches mark, the receiver notifies, and the sender cuts its rate and climbs back.

The defaults are the ConnectX firmware's, in the form that the ns-3 RDMA model gives them. The `paper` preset follows
Zhu et al., SIGCOMM 2015, and takes `reduce_target` from their simulator. Steps and the floor are shares of the line
rate, unless they are given as rates. Alpha decays by the clock rather than by a timer: the result is the same, and
costs nothing between notifications.

The firmware's steps are taken to be for 25 Gb/s, and scaled, as the model's script does. Beyond 400 Gb/s its 300 us
between increases would idle the link after a deep cut, so the paper's 55 us holds there. The byte counter is off, since
sources dispute its unit.
"""

from fabric.policy import Ack, Connection, Packet, Receiver, Timer

NEEDS = ["marks"]
FIRMWARE_PERIOD_S, PAPER_PERIOD_S, FIRMWARE_FASTEST_BPS = 300e-6, 55e-6, 400e9


class Params:
    gain: float = 1 / 256  # g
    alpha_period_s: float = 1e-6
    cut_period_s: float = 4e-6  # at most one cut in each; 0 cuts at every notification
    increase_period_s: float = 0.0  # T; 0 is the firmware's 300 us, or the paper's 55 us beyond 400 Gb/s
    byte_counter_bytes: int = 0  # B; 0 leaves increases to the timer
    recovery_steps: int = 1  # F
    additive_step: float = 5e6 / 25e9  # Rai
    hyper_step: float = 50e6 / 25e9  # Rhai
    clamp_target: bool = False  # every cut resets the target, not just the first after an increase
    reduce_target: bool = False  # the first increase after cuts divides a target of over ten times the rate by 8
    rate_floor: float = 0.01  # the ns-3 model's at 100 Gb/s; the firmware itself goes down to 1 Mb/s
    notification_gap_s: float = 4e-6  # tau
    echo: bool = False  # as in the ns-3 model, every marked ACK is a notification, and the receiver sends no others
    additive_rate_bps: float = 0.0  # each of these three, unless it is 0, replaces its share
    hyper_rate_bps: float = 0.0
    min_rate_bps: float = 0.0


PRESETS = {
    "scaled": {},
    "firmware": {"increase_period_s": FIRMWARE_PERIOD_S},
    "paper": {
        "alpha_period_s": 55e-6,
        "cut_period_s": 0.0,
        "increase_period_s": PAPER_PERIOD_S,
        "byte_counter_bytes": 10_000_000,
        "recovery_steps": 5,
        "additive_step": 40e6 / 40e9,
        "hyper_step": 200e6 / 40e9,
        "clamp_target": True,
        "reduce_target": True,
        "notification_gap_s": 50e-6,
    },
}


def check_params(params: Params) -> None:
    if not all(0 < share <= 1 for share in (params.gain, params.additive_step, params.hyper_step, params.rate_floor)):
        raise ValueError("gain, additive_step, hyper_step and rate_floor are shares, above 0 and at most 1")
    if min(params.alpha_period_s, params.increase_period_s or 1) < 1e-9 or params.recovery_steps < 0:
        raise ValueError("alpha_period and increase_period must be at least 1 ns, and recovery_steps at least 0")


class State:
    alpha: float = 1.0
    target_bps: float
    notified: bool  # ever; nothing runs before the first notification
    epoch_s: float  # alpha's periods and the cut's are counted from here
    alpha_periods: int
    notified_this_period: bool
    cut_pending: bool
    cut_due_s: float
    timer_steps: int
    byte_steps: int
    counted_bytes: int


class ReceiverState:
    holding_off: bool
    marked: bool


INCREASE, CUT, HOLD_OFF = 0, 1, 0
FAR_ABOVE, TARGET_DIVISOR = 10, 8
NS = 1e-9
NUDGE_S = 1e-13  # keeps a period that ends just now from being lost to rounding


def on_receive(receiver: Receiver, packet: Packet) -> None:
    if not packet.marked or receiver.params.echo:
        return
    if receiver.state.holding_off:
        receiver.state.marked = True
        return
    receiver.send_control()
    if receiver.params.notification_gap_s >= NS:
        receiver.state.holding_off = True
        receiver.start_timer(HOLD_OFF, receiver.params.notification_gap_s)


def on_receiver_timer(receiver: Receiver, timer: Timer) -> None:
    if receiver.state.marked:
        receiver.state.marked = False
        receiver.send_control()
    else:
        receiver.state.holding_off = False
        receiver.stop_timer(HOLD_OFF)


def on_notification(conn: Connection, packet: Packet) -> None:
    notify(conn)


def notify(conn: Connection) -> None:
    state, params = conn.state, conn.params
    first = not state.notified
    if first:
        state.notified, state.epoch_s, state.target_bps = True, conn.now_s, conn.rate_bps
    update_alpha(conn)
    if params.cut_period_s < NS:
        cut(conn)
        state.alpha += params.gain * (1 - state.alpha)
        state.epoch_s, state.alpha_periods = conn.now_s, 0
        return
    state.notified_this_period = not first  # alpha starts at 1 on the strength of the first
    if not state.cut_pending:
        # The model's cuts run a nanosecond behind alpha's periods, so that alpha is updated first.
        periods = int(max(conn.now_s - state.epoch_s - NS + NUDGE_S, 0.0) / params.cut_period_s) + 1
        state.cut_pending, state.cut_due_s = True, state.epoch_s + NS + periods * params.cut_period_s
        conn.start_timer(CUT, max(state.cut_due_s - conn.now_s, NS))


def on_timer(conn: Connection, timer: Timer) -> None:
    if timer.number == CUT:
        conn.stop_timer(CUT)
        conn.state.cut_pending = False
        update_alpha(conn)
        cut(conn)
        return
    for period in range(timer.periods):
        if cut_comes_before(conn, conn.now_s + period * increase_period_s(conn)):
            return
        conn.state.timer_steps += 1
        increase(conn)
        if conn.rate_bps == conn.line_rate_bps:
            conn.stop_timer(INCREASE)
            return


def increase_period_s(conn: Connection) -> float:
    """Deep cuts leave a link idle for one period, which must stay short beside a transfer."""
    return conn.params.increase_period_s or usual_period_s(conn.line_rate_bps)


def usual_period_s(line_rate_bps: float) -> float:
    return FIRMWARE_PERIOD_S if line_rate_bps <= FIRMWARE_FASTEST_BPS else PAPER_PERIOD_S


def cut_comes_before(conn: Connection, increase_s: float) -> bool:
    """A late timer's periods can reach past a cut. In a tie the longer period goes first, having been set first."""
    tie_s = NUDGE_S if conn.params.cut_period_s >= increase_period_s(conn) else -NUDGE_S
    return bool(conn.state.cut_pending and conn.state.cut_due_s < increase_s + tie_s)


def on_ack(conn: Connection, ack: Ack) -> None:
    state, counter_bytes = conn.state, conn.params.byte_counter_bytes
    if counter_bytes and state.notified:
        state.counted_bytes += ack.acked_bytes
        while state.counted_bytes >= counter_bytes:
            state.counted_bytes -= counter_bytes
            state.byte_steps += 1
            increase(conn)
    if ack.marked and conn.params.echo:
        notify(conn)


def update_alpha(conn: Connection) -> None:
    state, params = conn.state, conn.params
    periods = int((conn.now_s - state.epoch_s + NUDGE_S) / params.alpha_period_s) - state.alpha_periods
    if periods > 0:
        after_first = (1 - params.gain) * state.alpha + params.gain * state.notified_this_period
        state.alpha = after_first * (1 - params.gain) ** (periods - 1)
        state.alpha_periods += periods
        state.notified_this_period = False


def cut(conn: Connection) -> None:
    state, params = conn.state, conn.params
    if params.clamp_target or state.timer_steps or state.byte_steps:
        state.target_bps = conn.rate_bps
    floor_bps = params.min_rate_bps or params.rate_floor * conn.line_rate_bps
    conn.rate_bps = max(conn.rate_bps * (1 - state.alpha / 2), floor_bps)
    state.timer_steps = state.byte_steps = state.counted_bytes = 0
    conn.start_timer(INCREASE, increase_period_s(conn))


def increase(conn: Connection) -> None:
    state = conn.state
    is_first = state.timer_steps == 1 or state.byte_steps == 1
    if conn.params.reduce_target and is_first and state.target_bps > FAR_ABOVE * conn.rate_bps:
        state.target_bps /= TARGET_DIVISOR
    else:
        state.target_bps = min(state.target_bps + target_step_bps(conn), conn.line_rate_bps)
    conn.rate_bps = (conn.rate_bps + state.target_bps) / 2
    if conn.line_rate_bps - conn.rate_bps < 1:
        conn.rate_bps = conn.line_rate_bps


def target_step_bps(conn: Connection) -> float:
    """Fast recovery, then additive increase, then hyper increase."""
    state, params = conn.state, conn.params
    additive_bps = params.additive_rate_bps or params.additive_step * conn.line_rate_bps
    hyper_bps = params.hyper_rate_bps or params.hyper_step * conn.line_rate_bps
    timer_past, bytes_past = state.timer_steps - params.recovery_steps, state.byte_steps - params.recovery_steps
    if not params.byte_counter_bytes:
        return 0.0 if timer_past <= 0 else additive_bps if timer_past == 1 else hyper_bps
    if max(timer_past, bytes_past) < 0:
        return 0.0
    both_past = min(timer_past, bytes_past)
    return hyper_bps * both_past if both_past > 0 else additive_bps
