"""The command that keeps docs/validation.md."""

from validation.__main__ import with_section


def test_regenerating_one_part_keeps_the_others():
    page = with_section(with_section("", "papers", "## Papers"), "ns3", "## Old")
    page = with_section(page, "ns3", "## New")
    assert [line for line in page.splitlines() if line.startswith("##")] == ["## New", "## Papers"]


def test_the_overview_counts_each_parts_checks():
    page = with_section("", "papers", "## D1: A's\n| a | met |\n| b | **missed** (1) |\n| c | met |")
    page = with_section(page, "hardware", "## H\n| a | 3 of 5 |\n| b | 4 of 4 |")
    page = with_section(page, "ns3", "## N\n**8 of 9 checks pass.**\n| pfc | 1 of 2 |")
    assert "(#d1-as) | `papers` | 2 of 3 |" in page and "`hardware` | 7 of 9 |" in page and "`ns3` | 8 of 9 |" in page
