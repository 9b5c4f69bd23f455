"""Makes the paths in a scenario absolute, so that it means the same from any folder."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from fabric.inputs.files import on_disk
from fabric.scenario.scenario import Scenario


def anchored(scenario: Scenario, folder: Path) -> Scenario:
    def anchor(section: Any, key: str) -> Any:
        path = getattr(section, key, None)
        return section.model_copy(update={key: type(path)(_absolute(path, folder))}) if path else section

    def anchor_work(section: Any) -> Any:
        for key in ("algorithm", "placement", "policy"):
            section = anchor(section, key) if str(getattr(section, key, "")).endswith(".py") else section
        return anchor(section, "trace")

    changes: dict[str, Any] = {"topology": anchor(scenario.topology, "path")}
    if scenario.jobs:
        changes["jobs"] = list(map(anchor_work, scenario.jobs))
    if keys := scenario.scheduler:
        paths = {"log": anchor(keys.log, "path"), "traffic": list(map(anchor_work, keys.traffic))}
        changes["scheduler"] = anchor_work(keys).model_copy(update={key: paths[key] for key in paths if paths[key]})
    if scenario.background:
        changes["background"] = [anchor(table, "cdf") for table in scenario.background]
    if scenario.policy.name.endswith(".py"):
        changes["policy"] = anchor(scenario.policy, "name")

    def anchor_policy(section: Any) -> Any:
        return anchor(section, "policy") if section.policy and section.policy.endswith(".py") else section

    for key in ("jobs", "flows", "background"):
        if sections := changes.get(key, getattr(scenario, key)):
            changes[key] = list(map(anchor_policy, sections))
    if classes := scenario.network.classes:
        by_name = {name: anchor_policy(keys) for name, keys in classes.items()}
        changes["network"] = scenario.network.model_copy(update={"classes": by_name})
    return scenario.model_copy(update=changes)


def _absolute(path: Path | str, folder: Path) -> Path:
    with suppress(ValueError, RuntimeError):  # there is no such user
        path = Path(path).expanduser()
    return on_disk(folder / path)
