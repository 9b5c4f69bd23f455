import re
from pathlib import Path

import pytest

from tests.docs.pages import PAGES, ROOT, prose_of


def links_of(page):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose_of(page)) if "://" not in link]


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


OTHERS = [ROOT / "CHANGELOG.md", ROOT / "tests/oracle/README.md", *sorted(ROOT.glob("validation/results/*.md"))]


@pytest.mark.parametrize("page", [*PAGES, *(path.relative_to(ROOT).as_posix() for path in OTHERS)])
def test_every_link_leads_somewhere(page):
    def is_broken(link):
        path, _, anchor = link.partition("#")
        target = Path(page).parent / path if path else page
        return not (ROOT / target).exists() or (anchor and anchor not in anchors_of(target))

    assert list(filter(is_broken, links_of(page))) == []


def test_the_readme_leads_to_every_page():
    assert set(PAGES) - set(links_of("README.md")) == {"README.md"}
