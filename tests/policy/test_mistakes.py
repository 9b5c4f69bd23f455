"""The mistakes that a researcher is likely to make, and what they are told."""

import re

import pytest

from fabric import InputError
from fabric.policy.compiler import compile_hooks
from fabric.policy.definition import load_policy
from fabric.policy.diagnostics.review import doubts, review
from tests.commands import listed
from tests.support import write

HEAD = """\
import math, time
import numpy as np
COUNT, TABLE, STEPS, WEIGHTS = 0, {1: 2.0}, [1.0, 2.0], np.ones(3)
class Params:
    gain: float = 0.5
class State:
    alpha: float
    steps: int
    past = np.zeros(4)
class ReceiverState:
    seen: int
def add(a, b):
    return a + b
def on_ack(conn, ack):
    state = conn.state
"""
LINE = HEAD.count("\n") + 1


def loaded(tmp_path, source):
    return load_policy(write(tmp_path, "mine.py", source))


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("conn.alpha = 1.0", "did you mean conn.state.alpha?"),
        ("conn.beta = 1.0", "declare it in class State, and write conn.state.beta"),
        ("conn.rate_bps *= state.gain", "not declared in class State; did you mean conn.params.gain?"),
        ("conn.rate_bps *= state.alfa", "did you mean 'alpha'?"),
        ("state.cuts += 1", "add it there, as in `cuts: float = 0.0`"),
        ("state.seen += 1", "it is in class ReceiverState"),
        ("state.alpha = conn.rtt", "did you mean ack.rtt_s?"),
        ("state.alpha = ack.ecn", "did you mean 'marked'?"),
        ("conn.cwnd = 1", "did you mean 'window_bytes'?"),
        ("state.alpha = ack.telemetry[0].time_s", 'only if NEEDS names "telemetry"'),
        ("conn.rate_bps *= gain", "write conn.params.gain"),
        ("conn.rate_bps *= Params.gain", "write conn.params.gain"),
        ("conn.rate_bps *= self.gain", "hooks are plain functions"),
        ("state.alpha = sqrt(2.0)", "from math import sqrt"),
        ("state.alpha = math.sqr(2.0)", "did you mean 'sqrt'?"),
        ("conn.params.gain = 0.1", "read only; copy it to a field of State"),
        ("conn.now_s = 0.0", "Connection.now_s cannot be set; hooks may set rate_bps"),
        ("conn.rate_bps = '10Gbps'", "rates are in bits per second"),
        ("conn.rate_bps = 1,000", "the comma makes a pair"),
        ("state.alpha = None", "holds a number, not None"),
        ("state.past = 0.0", "fill it with state.past[:]"),
        ("state.steps += 1 / state.steps", "the fraction would be lost"),
        ("state.steps = max(conn.window_bytes, 1)", "the fraction would be lost"),
        ("conn.start_timer(0, '5us')", "times in seconds"),
        ("conn.start_timer(1e-6)", "call it as conn.start_timer(number, period_s)"),
        ("conn.start_timer(1e-6, 0)", "number, from 0 to 3, comes first"),
        ("state.alpha = add(1.0)", "call it as add(a, b)"),
        ("conn.send_control", "never called"),
        ("state.alpha = conn.base_rtt_s()", "leave out the brackets"),
        ("conn.rate_bps == 1e9", "thrown away"),
        ("rate_bps = conn.rate_bps / 2", "did you mean to set conn.rate_bps?"),
        ("state.alpha = state.alpha ^ 2", "a power is written **"),
        ("state.alpha = 2 ** -state.steps", "write 2.0 ** ..."),
        ("state.past[state.steps / 2] = 1.0", "an index must be a whole number"),
        ("for _ in range(ack.rtt_s): pass", "range takes whole numbers"),
        # numba finds the rest.
        ("global COUNT; COUNT += 1", "cannot change a global"),
        ("COUNT += 1", "'COUNT' is read before it is set"),
        ("state.alpha = TABLE[1]", "global list or dict, such as TABLE"),
        ("state.alpha = STEPS[1]", "global list or dict, such as STEPS"),
        ("WEIGHTS[0] = 2.0", "a global array is read only"),
        ("state.past.append(1.0)", "an array has a fixed size"),
        ("print(f'{ack.rtt_s}')", "an f-string needs the debug mode"),
        ("print(conn.state)", "a whole object needs the debug mode"),
        ("breakpoint()", "the debugger needs the debug mode"),
        ("import pdb; pdb.set_trace()", "pdb needs the debug mode"),
        ("state.alpha = time.time()", "use conn.now_s"),
        ("state.alpha = np.clip(state.alpha, 0.0, 1.0)", "write min(max(value, low), high)"),
        ("state.alpha = max(state.past, 1.0)", "max cannot take an array and a number"),
        ("state.alpha = state * 2", "* cannot take a record of fields and a whole number"),
        ("state.alpha = sum(p for p in state.past)", "use a for loop"),
        ("x = ack; x = ack; state.alpha = x.telemetry[0].time_s", 'only if NEEDS names "telemetry"'),
        ("x = ack; x = ack; x.start_timer(0, 1.0)", "Ack has no 'start_timer'"),
        ("x = conn; x = conn; x.state.alfa = 1.0", "the field 'alfa' is not declared"),
    ],
)
def test_a_mistake_is_shown_on_its_line_with_the_fix(tmp_path, line, advice):
    with pytest.raises(InputError) as error:
        compile_hooks(loaded(tmp_path, f"{HEAD}    {line}\n"))
    words, shown = str(error.value).split("\n")
    assert words.startswith(f"{tmp_path / 'mine.py'}, line {LINE}: on_ack does not compile: ")
    assert advice in words and shown.strip() == line
    assert not re.search(r"float64|Literal|nopython", words)


@pytest.mark.parametrize("body", ["return conn.rate", "return [conn.hops] + 1"])
def test_a_mistake_in_a_helper_names_the_helpers_file(tmp_path, body):
    write(tmp_path, "tools.py", f"# helpers\ndef scaled(conn):\n    {body}\n")
    policy = loaded(tmp_path, "import tools\ndef on_start(conn):\n    conn.rate_bps = tools.scaled(conn)\n")
    with pytest.raises(InputError, match=r"tools\.py, line 3: scaled does not compile"):
        compile_hooks(policy)


def test_a_file_from_windows_is_reviewed_as_it_reads(tmp_path):
    path = tmp_path / "mine.py"
    path.write_bytes("# 5 \N{MICRO SIGN}s\r\ndef on_start(conn):\r\n    conn.rate = 1\r\n".encode("utf-16"))
    with pytest.raises(InputError, match=r"line 3: .*'rate_bps'\?\n    conn\.rate = 1$"):
        review(load_policy(str(path)))


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ("def on_ack(ack, conn):\n    pass\n", r"write on_ack\(conn, ack\)"),
        ("def on_cnp(conn, packet):\n    pass\n", r"did you mean 'on_notification'"),
        ("def on_forward(port, packet):\n    packet.marked = True\n", r"call port\.mark\(\)"),
        (
            "NEEDS = ['telemetry']\ndef on_ack(conn, ack):\n    for hop in ack.telemetry:\n        x = hop.queued\n",
            r"line 4: .*Hop has no 'queued'; did you mean 'queued_bytes'",
        ),
    ],
)
def test_mistakes_in_the_shape_of_a_hook(tmp_path, source, advice):
    with pytest.raises(InputError, match=advice):
        review(loaded(tmp_path, source))


def test_the_review_lets_good_code_by(tmp_path):
    lines = [
        "state.steps = int(conn.window_bytes / 2) + conn.window_bytes // 4096 + (state.alpha > 0.5)",
        "state.past[:] = 0.0; state.past *= 0.5; state.past[state.steps % 4] = 2**-3 + 2.0**-state.steps",
        "alpha = state.alpha",
        "end = ack; end = conn; end.rate_bps = add(b=1.0, a=sum([each for each in state.past]))",
    ]
    review(loaded(tmp_path, HEAD + "".join(f"    {line}\n" for line in lines)))
    for name in listed()["policies"]:
        review(policy := load_policy(name))
        assert doubts(policy) == [], name


@pytest.mark.parametrize(
    ("source", "doubt"),
    [
        ("def on_ack(conn, ack):\n    conn.rate_bps /= 1 + ack.marked\n", 'NEEDS = ["marks"]'),
        ("def on_notification(conn, packet):\n    pass\n", "on_notification never runs"),
        ("def on_timer(conn, timer):\n    pass\n", "nothing calls start_timer"),
        ("def _go(end):\n    end.start_timer(0, 1.0)\ndef on_start(conn):\n    _go(conn)\n", "no on_timer"),
    ],
)
def test_what_is_legal_but_seldom_meant(tmp_path, source, doubt):
    (sentence,) = doubts(loaded(tmp_path, source))
    assert doubt in sentence
