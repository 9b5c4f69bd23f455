"""The manual's pages, and the examples in them."""

import re
from typing import NamedTuple

from tests.support import ROOT

MANUAL = sorted(path.relative_to(ROOT).as_posix() for path in ROOT.glob("docs/*/*.md"))
PAGES = ["README.md", "plots/README.md", "validation/README.md", *MANUAL]
TUTORIAL = "docs/guide/tutorial.md"
EXAMPLES = ROOT / "docs/examples"
_FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


class Block(NamedTuple):
    language: str
    text: str


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def prose_of(page):
    return _FENCED.sub("", text_of(page))


def blocks_of(page, language=None):
    return [Block(*found) for found in _FENCED.findall(text_of(page)) if language in (None, found[0])]


def example(words):
    """The one block with these words in it, outside the tutorial."""
    (text,) = (block.text for page in MANUAL if page != TUTORIAL for block in blocks_of(page) if words in block.text)
    return text


def commands_of(page):
    """Those that stand on a line of their own, indented or fenced."""
    fenced = [line for block in blocks_of(page) if block.language in ("", "sh") for line in block.text.splitlines()]
    indented = re.findall(r"^ {4,}(\S.*)", prose_of(page), re.MULTILINE)
    return [line for line in fenced + indented if line.startswith("fabricsim ")]
