"""Regenerate the studies' figures and their sections of plots/README.md: python -m plots [NAME...]

A study is a script in this folder. The first line of its docstring is its question, `NUMBER` is its place on the page,
and `study(figure, quick=False)` draws on the figure and returns its findings. `quick` is a tiny form for the tests.
"""

import argparse
import os
import re
import textwrap
from importlib import import_module
from pathlib import Path
from types import ModuleType

from matplotlib.figure import Figure

FOLDER = Path(__file__).parent
INCHES, DPI = (10, 4.5), 130  # a study may resize its figure
INTRODUCTION = """# Studies

Each study is one script on the public API, which draws its figure and words its findings from the runs. `make studies`
regenerates this page, and `python -m plots NAME` one study. The set-ups are in the scripts. Intervals cover what the
seed changes, and not [the model's own error](../validation/README.md).
"""


def study_names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("[!_]*.py"))


def regenerate(name: str, folder: Path = FOLDER, quick: bool = False) -> None:
    script = import_module(f"plots.{name}")
    figure = Figure(figsize=INCHES, layout="constrained")
    findings = script.study(figure, quick=quick)
    figure.savefig(folder / f"{name}.png", dpi=DPI)
    replace_section(folder / "README.md", name, section(name, script, findings))


def section(name: str, script: ModuleType, findings: str) -> str:
    question = (script.__doc__ or name).splitlines()[0]
    paragraphs = "\n\n".join(wrapped(paragraph) for paragraph in findings.strip().split("\n\n"))
    return f"## {script.NUMBER}. {question}\n\n![{question}]({name}.png)\n\n{paragraphs}\n\n{link(name)}\n"


def link(name: str) -> str:
    return f"Script: [{name}.py]({name}.py)"


def wrapped(paragraph: str) -> str:
    """Tables and lists keep their lines."""
    if paragraph.startswith(("|", "- ")):
        return paragraph
    return textwrap.fill(" ".join(paragraph.split()), 120, break_long_words=False, break_on_hyphens=False)


def replace_section(page: Path, name: str, new: str) -> None:
    """Sections of scripts that are gone go too."""
    old = re.split(r"^(?=## )", page.read_text("utf-8"), flags=re.MULTILINE)[1:] if page.exists() else []
    others = [link(other) for other in study_names() if other != name]
    sections = [new, *(text.rstrip() + "\n" for text in old if text.rstrip().endswith(tuple(others)))]
    sections.sort(key=lambda text: int(text.split()[1].rstrip(".")))
    page.write_text("\n".join([INTRODUCTION, *sections]), "utf-8")


def cpu_s() -> float:
    """Of this process, and of the workers that have ended."""
    return sum(os.times()[:4])


def main() -> None:
    names = study_names()
    parser = argparse.ArgumentParser(prog="python -m plots", description="Regenerate the studies in plots/.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(names)}; by default, all")
    chosen = parser.parse_args().names or names
    if unknown := [name for name in chosen if name not in names]:
        parser.error(f"there is no study {unknown[0]!r}; choose from {', '.join(names)}")
    for name in chosen:
        before_s = cpu_s()
        regenerate(name)
        print(f"plots/{name}.png: {cpu_s() - before_s:.0f} CPU s", flush=True)


if __name__ == "__main__":
    main()
