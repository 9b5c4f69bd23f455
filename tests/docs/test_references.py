"""The manual's examples run, and its references are complete."""

import re
from pathlib import Path

import pytest

import fabric
import fabric.policy
from fabric.native.records import fields_of
from fabric.scenario.section import Section
from tests.support import incast, run, star, write

ROOT = Path(__file__).parents[2]


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


def example(name, language):
    return re.search(rf"```{language}\n(.*?)```", page(name), re.DOTALL)[1]


@pytest.mark.parametrize("name", ["README.md", "docs/scenarios.md"])
def test_the_example_scenario_runs(tmp_path, name):
    text = example(name, "toml").replace('trace = "profiler-output"', 'ranks = 8\nsize = "1MB"')
    assert fabric.run(write(tmp_path, "s.toml", text)).summary["collectives"]["completed"] > 0


def test_the_example_policy_fills_a_link_without_pauses(tmp_path):
    policy = write(tmp_path, "halve.py", example("docs/policies.md", "python"))
    summary = run(star(9), policy, flows=incast(8, "10MB")).summary
    assert summary["network"]["marks"] > summary["network"]["pauses"] == 0
    assert summary["makespan_s"] == pytest.approx(6.4e-3 * 4178 / 4096, rel=0.01)


def test_every_key_and_policy_attribute_is_documented():
    sections = [fabric.Scenario.__base__]
    for section in sections:
        sections += section.__subclasses__()
    assert Section in sections and fabric.Job in sections
    keys = {key for section in sections for key in section.model_fields}
    manual = "".join(page(f"docs/{path.name}") for path in (ROOT / "docs").glob("*.md") if path.stem != "model")
    assert {key for key in keys if not re.search(rf"`\[*{key}\]*`", manual)} == set()
    names = {name for cls in fabric.policy.__all__ for name in fields_of(getattr(fabric.policy, cls)) if name[0] != "_"}
    assert {name for name in names if f"`{name}`" not in page("docs/policies.md")} == set()
