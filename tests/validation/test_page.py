"""The command that writes validation/results, and the table of its summary."""

import pytest

from validation.__main__ import write_part


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "results").mkdir()
    (tmp_path / "README.md").write_text("Before.\n\n| Against | Part |\n|---|---|\n| Gone | `gone` |\n\nAfter.\n")
    return tmp_path


def test_regenerating_one_part_keeps_the_others_and_the_summarys_text(folder):
    for part, text in [("papers", "## Papers"), ("ns3", "## Old"), ("ns3", "## New")]:
        write_part(folder, part, text)
    assert [page.read_text().splitlines()[-1] for page in sorted(folder.glob("results/*"))] == ["## New", "## Papers"]
    summary = (folder / "README.md").read_text()
    assert summary.startswith("Before.\n\n|") and summary.endswith("|\n\nAfter.\n") and "gone" not in summary


def test_the_summary_counts_each_parts_checks(folder):
    write_part(folder, "papers", "## D1: A's\n| a | met |\n| b | **missed** (1) |\n| c | met |")
    write_part(folder, "hardware", "## H\n| a | 3 of 5 |\n| b | 4 of 4 |")
    write_part(folder, "ns3", "## N\n**8 of 9 checks pass.**\n| pfc | 1 of 2 |")
    summary = (folder / "README.md").read_text()
    assert "(results/papers.md) | `papers` | 2 of 3 |" in summary
    assert "`hardware` | 7 of 9 |" in summary and "`ns3` | 8 of 9 |" in summary
