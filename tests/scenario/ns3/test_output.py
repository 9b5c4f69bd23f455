"""The FCT and PFC files, and the model's node numbers."""

import tomllib

import pytest

import fabric
from fabric import InputError
from tests.scenario.ns3.files import config
from tests.support import flow, star

# Ten packets of 83 ns, one more at the switch, and an ACK of 4 ns, over two links of 1 us each way.
FCT_NS, STANDALONE_NS = 11 * 83 + 2 * 4 + 4000, 4000 + 2 * 80 + 10 * 1048 * 8 // 100


def test_what_we_write_has_the_files_node_numbers(tmp_path):
    flows = ["2 1 3 100 10000 2.0", "2 1 3 200 10000 2.5"]
    result = fabric.run(config(tmp_path, flows=flows, FCT_OUTPUT_FILE="../mix/times.txt"), out=tmp_path / "out")
    assert (tmp_path / "out/times.txt").read_text().splitlines() == [
        f"0b000201 0b000101 10000 100 10000 2000000000 {FCT_NS} {STANDALONE_NS}",
        f"0b000201 0b000101 10001 200 10000 2500000000 {FCT_NS} {STANDALONE_NS}",
    ]
    assert result.messages.select("src", "dst").rows() == [(2, 1), (2, 1)]
    assert set(result.rate_series["src"]) == {2}


def test_conweave_has_its_own_format(tmp_path):
    fabric.run(config(tmp_path, flows=["2 1 3 10000 2.0", "2 3 3 10000 2.5"], LB_MODE=0), out=tmp_path / "out")
    assert (tmp_path / "out/fct.txt").read_text().splitlines() == [
        f"2 1 10000 100 10000 2000000000 {FCT_NS} {STANDALONE_NS}",
        f"2 3 10001 100 10000 2500000000 {FCT_NS} {STANDALONE_NS}",
    ]


def test_the_files_outlast_loading_saving_and_running_again(tmp_path):
    flows = ["2 1 3 100 900000 2.0", "3 1 3 100 900000 2.0"]
    summary = fabric.run(config(tmp_path, flows=flows, ENABLE_QCN=0, BUFFER_SIZE=1), out=tmp_path / "a").summary
    pauses = [line.split() for line in (tmp_path / "a/pfc.txt").read_text().splitlines()]
    assert {tuple(row[1:]) for row in pauses} == {(node, "0", "1", kind) for node in "23" for kind in "01"}
    assert sum(row[4] == "1" for row in pauses) == summary["network"]["pauses"]
    fabric.load(tmp_path / "a").save(tmp_path / "b")
    fabric.run(tmp_path / "a/scenario.toml", out=tmp_path / "c")
    for name in ("fct.txt", "pfc.txt"):
        assert len({(tmp_path / folder / name).read_text() for folder in "abc"}) == 1


def test_unfinished_flows_have_no_line(tmp_path):
    fabric.run(config(tmp_path, SIMULATOR_STOP_TIME=2.000001), out=tmp_path / "out")
    assert (tmp_path / "out/fct.txt").read_text() == ""


def test_any_scenario_can_write_them(tmp_path):
    scenario = {"topology": star(3), "jobs": [{"ranks": 3, "size": "30kB"}], "output": {"fct_file": "fct.txt"}}
    fabric.run(scenario, out=tmp_path)
    assert len((tmp_path / "fct.txt").read_text().splitlines()) == 3 * 2 * (3 - 1)


@pytest.mark.parametrize("name", ["../fct.txt", "a\\b", ".fabricsim", "Summary.json", "ports.parquet", "pfc.txt"])
def test_a_file_stays_in_the_folder_and_off_our_own(tmp_path, name):
    with pytest.raises(InputError, match=r"output\.(fct|pfc)_file: "):
        fabric.run(config(tmp_path), settings={"output.fct_file": name})


def test_any_tag_is_written_as_valid_toml(tmp_path):
    tag = 'a "b" \\ \n\t\x00\x7f é \N{ROCKET}'
    fabric.run({"topology": star(2), "flows": [flow(0, 1, 5, tag=tag)]}, out=tmp_path)
    assert tomllib.loads((tmp_path / "scenario.toml").read_text("utf-8"))["flows"] == [
        flow(0, 1, 5, start="0s", tag=tag)
    ]
