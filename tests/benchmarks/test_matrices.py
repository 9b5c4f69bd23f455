"""htsim's matrices become the same work."""

import pytest

import fabric
from benchmarks.matrices import read_matrix, scenario_of
from benchmarks.measure import Contest, Figures

CHAIN = """Nodes 16
Connections 2
Triggers 1
0->1 id 1 start 0 size 4096 send_done_trigger 1
1->0 id 2 trigger 1 size 4096
trigger id 1 oneshot
"""


def read(folder, text):
    (folder / "chain.cm").write_text(text)
    return read_matrix(folder / "chain.cm")


def test_a_trigger_waits_for_the_flow_that_fires_it_to_arrive(tmp_path):
    scenario = scenario_of(*read(tmp_path, CHAIN), tmp_path)
    data_s, ack_s = (2 * (wire_bytes * 8 / 200e9 + 1e-6) for wire_bytes in (4096 + 64, 64))
    behind_ack_s = 64 * 8 / 200e9  # the first flow's ACK leaves host 1 first
    assert fabric.run(scenario).summary["makespan_s"] == pytest.approx(2 * data_s + behind_ack_s + ack_s, rel=1e-9)


def test_triggers_with_no_such_meaning_are_refused(tmp_path):
    with pytest.raises(ValueError, match="line 6: only oneshot"):
        read(tmp_path, CHAIN.replace("oneshot", "multishot"))
    with pytest.raises(ValueError, match="not fired by a flow to host 2"):
        scenario_of(*read(tmp_path, CHAIN.replace("1->0", "2->0")), tmp_path)


def test_a_case_whose_makespans_differ_does_not_count(capsys):
    contest = Contest("peer", tolerance=0.1)
    for cpu_s, makespan_s in [(2, 1.0), (8, 1.05), (1000, 1.5)]:
        contest.add("case", Figures(1, 0, 1, 1), Figures(cpu_s, 0, makespan_s, 1))
    contest.conclude()
    assert capsys.readouterr().out.endswith("void\nOver 2 cases: 4.0 times as fast, and 2.0 at worst\n")
