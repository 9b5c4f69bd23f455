"""A Gymnasium environment in which an agent sets the rates of a scenario's connections."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from fabric.inputs.extras import import_extra

if TYPE_CHECKING:
    from fabric.scenario.files import ScenarioLike
    from fabric.tools.learn.rates import RateEnvironment


def environment(
    scenario: "ScenarioLike",
    *,
    step: str = "10us",
    connections: int | None = None,
    settings: Mapping[str, Any] | None = None,
) -> "RateEnvironment":
    """A `gymnasium.Env` over anything that `run` takes; docs/reference/policy-api.md gives its spaces and its reward.

    `step` is the simulated time between actions. `connections` is the number of rows in an observation: by default
    one for each connection, up to 1,024. `settings` overrides dotted keys, as --set does.
    """
    registration = import_extra("gymnasium.envs.registration", "learn")
    from fabric.tools.learn.rates import RateEnvironment

    arguments: dict[str, Any] = {"scenario": scenario, "step": step, "connections": connections, "settings": settings}
    made = RateEnvironment(**arguments)
    entry_point = f"{RateEnvironment.__module__}:RateEnvironment"
    made.spec = registration.EnvSpec("fabricsim/Rates-v0", entry_point, kwargs=arguments)
    return made
