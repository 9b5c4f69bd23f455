"""The manual's reference is complete, and its claims about its examples hold."""

import inspect
import re

import pytest

import fabric.policy
from fabric.jit.records import fields_of
from tests.docs.pages import example, text_of
from tests.support import incast, run, star, write


def test_the_example_policy_fills_a_link_without_pauses(tmp_path):
    policy = write(tmp_path, "halve.py", example("Halve the window"))
    summary = run(star(9), policy, flows=incast(8, "10MB")).summary
    assert summary["network"]["marks"] > summary["network"]["pauses"] == 0
    assert summary["makespan_s"] == pytest.approx(6.4e-3 * 4178 / 4096, rel=0.01)


def test_every_attribute_of_the_policy_api_is_documented():
    classes = filter(inspect.isclass, (getattr(fabric.policy, name) for name in fabric.policy.__all__))
    names = {name for cls in classes for name in fields_of(cls) if name[0] != "_"}
    assert {name for name in names if f"`{name}`" not in text_of("docs/reference/policy-api.md")} == set()


def test_the_way_from_a_command_to_a_packet_names_what_is_there():
    section = (
        text_of("docs/internals/architecture.md").partition("## From a command to a packet")[2].partition("\n## ")[0]
    )
    in_python, compiled = section.split("Compiled, under")
    for folder, text in (("fabric", in_python), ("fabric/engine/packet/kernels", compiled)):
        places = re.findall(r"`(?:\w+\.)?(\w+)`\s+in\s+`(\S+\.py)`", text)
        assert len(places) > 5
        for name, file in places:
            assert re.search(rf"(def|class) {name}\b", text_of(f"{folder}/{file}")), (name, file)
