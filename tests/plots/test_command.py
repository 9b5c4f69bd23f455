"""The command that keeps the studies' page."""

import re
from importlib import import_module

import pytest

from plots import __main__ as command

pytestmark = pytest.mark.slow

NAMES = command.study_names()


def test_the_page_has_every_study_in_order_with_its_figure():
    page = (command.FOLDER / "README.md").read_text("utf-8")
    scripts = sorted((import_module(f"plots.{name}") for name in NAMES), key=lambda script: script.NUMBER)
    headings = [f"{script.NUMBER}. {script.__doc__.splitlines()[0]}" for script in scripts]
    assert re.findall(r"^## (.*)", page, re.MULTILINE) == headings
    assert all((command.FOLDER / f"{name}.png").exists() for name in NAMES)


def test_a_section_is_replaced_in_its_place_and_those_of_lost_scripts_go(tmp_path, monkeypatch):
    def section(number, name, words):
        return f"## {number}. Why?\n\n{words}\n\n{command.link(name)}\n"

    page = tmp_path / "README.md"
    monkeypatch.setattr(command, "study_names", lambda: ["a", "b", "lost"])
    for number, name in ((10, "a"), (2, "b"), (3, "lost")):
        command.replace_section(page, name, section(number, name, "old"))
    monkeypatch.setattr(command, "study_names", lambda: ["a", "b"])
    command.replace_section(page, "b", section(2, "b", "new"))
    assert page.read_text() == "\n".join([command.INTRODUCTION, section(2, "b", "new"), section(10, "a", "old")])
