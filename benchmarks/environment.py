"""What the Gymnasium environment's resets and steps cost."""

import time
from collections.abc import Callable

import numpy as np

from fabric import environment

RESETS, STEPS = 20, 150


def cpu_ms(count: int, call: Callable[[int], object]) -> float:
    started_s = time.process_time()
    for number in range(count):
        call(number)
    return (time.process_time() - started_s) / count * 1e3


def row(scenario: str) -> str:
    env = environment(scenario)
    action = np.ones(len(env.reset(seed=0)[0]))
    same_ms, other_ms = cpu_ms(RESETS, lambda _: env.reset(seed=0)), cpu_ms(RESETS, lambda n: env.reset(seed=n + 1))
    step_ms = cpu_ms(STEPS, lambda _: env.step(action))
    return f"{scenario:<12}{len(action):>6}{same_ms:>12.1f}{other_ms:>12.1f}{step_ms:>8.2f}"


if __name__ == "__main__":
    print(f"{'CPU ms':<12}{'rows':>6}{'same seed':>12}{'new seed':>12}{'step':>8}")
    for name in ("incast", "background", "demo"):
        print(row(name), flush=True)
