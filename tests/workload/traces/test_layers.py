import pytest

from fabric import InputError
from fabric.workload.trace import Kind
from fabric.workload.traces import inspect_trace, read_trace
from tests.support import run, star
from tests.workload.traces.support import play_together, transfers

TRANSFORMER = "HYBRID_TRANSFORMER model_parallel_NPU_group: 2"
SIMAI = "HYBRID_TRANSFORMER_FWD_IN_BCKWD model_parallel_NPU_group: 2"


def layer(forward="NONE", inputs="NONE", weights="NONE", name="fc", update_us=0, more=""):
    """Its phases compute for 1, 10 and 100 us, and exchange 800 bytes."""
    return f"{name}\t-1\t1000 {forward} 800 10000 {inputs} 800 100000 {weights} 800 {update_us * 1000} {more}"


@pytest.fixture
def table(tmp_path):
    def write(header, *layers):
        (tmp_path / "table.txt").write_text("\r\n".join([header + "\t\t", f"{len(layers)}\t", *layers]))
        return tmp_path / "table.txt"

    return write


def time_us(file, ranks, transfer_us):
    return play_together(read_trace(file, ranks), lambda _: transfer_us)


def members(trace, rank):
    return [trace.groups.get(each.group) for each in transfers(trace, rank) if each.kind.is_collective]


def test_data_parallel_gradients_overlap_the_backward_pass_and_queue(table):
    file = table("DATA", *[layer(weights="ALLREDUCE", update_us=3)] * 2)
    # The first layer needs no input gradient.
    assert time_us(file, 4, 50) == 2 + 100 + 10 + 100 + 50 + 3
    assert time_us(file, 4, 500) == 2 + 100 + 2 * 500 + 3
    trace = read_trace(file, 4)
    assert trace.ranks[0] is trace.ranks[3]
    assert trace.data_parallel == ("",)


def test_a_transformer_blocks_on_its_tensor_group(table):
    file = table(TRANSFORMER, *[layer("ALLREDUCE", "ALLREDUCE", "ALLREDUCE")] * 2)
    assert time_us(file, 6, 50) == 2 * 111 + 4 * 50 + 50
    trace = read_trace(file, 6)
    assert members(trace, 3) == [(2, 3), (2, 3), (2, 3), (1, 3, 5), (2, 3), (1, 3, 5)]
    assert [trace.groups[key] for key in trace.data_parallel] == [(0, 2, 4), (1, 3, 5)]


def test_model_parallel_input_gradients_hide_behind_weight_gradients(table):
    file = table("MODEL", *[layer("ALLGATHER", "ALLREDUCE", "ALLREDUCE")] * 2)
    assert [time_us(file, 2, each) for each in (50, 130)] == [222 + 2 * 50, 222 + 2 * 130 + 30]


def test_inference_only_goes_forward(table):
    assert time_us(table("DISTRIBUTED_INFERENCE", *[layer("ALLREDUCE", "ALLREDUCE")] * 3), 2, 50) == 3 * 51


def test_micro_benchmarks_run_in_turn_without_compute(table):
    assert time_us(table("MICRO", *[layer(weights="ALLTOALL")] * 3), 2, 50) == 150


@pytest.mark.parametrize("header", ["HYBRID_DLRM\t1", "HYBRID_DLRM DLRM_LAST_BOTTOM_LAYER: 1"])
def test_the_embedding_overlaps_the_bottom_layers(table, header):
    file = table(header, layer("ALLTOALL", "ALLTOALL"), layer(), layer())
    assert time_us(file, 4, 50) == 1 + 50 + 1 + 110 + 110 + 100
    assert time_us(file, 4, 500) == 1 + 500 + 1 + 110 + 500


def test_checkpoints_repeat_the_forward_pass(table):
    file = table(f"{SIMAI} checkpoints: 2 0 3 checkpoint_initiates: 2 4 2", *[layer("ALLREDUCE")] * 5)
    assert time_us(file, 2, 50) == 5 * 111 + 5 * 50 + (1 + 2) * 51


def test_each_layer_may_have_its_own_parallelism(table):
    names = ("HYBRID_DATA_MODEL", "HYBRID_MODEL_DATA", "DATA", "MODEL")
    trace = read_trace(table("HYBRID_CUSTOMIZED", *[layer("ALLGATHER", more=name) for name in names]), 6)
    assert members(trace, 3) == [(2, 3), (1, 3, 5), None]
    assert any("2 by 3" in sentence for sentence in trace.assumptions)


def test_expert_groups(table):
    file = table(f"{SIMAI} ep: 2 all_gpus: 8", layer("ALLTOALL_EP", weights="ALLREDUCE_DP_EP"))
    assert members(read_trace(file), 5) == [(5, 7), (1, 5)]
    assert members(read_trace(file, 12), 5) == [(5, 7), (1, 5, 9)]


@pytest.mark.parametrize(("header", "format", "shard"), [(TRANSFORMER, "astra-sim", 800), (SIMAI, "simai", 400)])
def test_the_simulators_differ_on_an_all_gather(table, header, format, shard):
    file = table(header, layer("ALLGATHER", "REDUCESCATTER"))
    assert [each.input_bytes for each in transfers(read_trace(file, 2))] == [shard, 800]
    found = inspect_trace(file)
    assert (found["format"], found["world_size"], found["per_rank"]["0"]["allgather"]["bytes"]) == (format, None, shard)
    assert found["as_written"]["ALLGATHER"] == {"count": 1, "bytes": 800}


def test_a_pipeline_fills_and_drains(table):
    header = f"{SIMAI} pp: 3 ga: 4 all_gpus: 6 pp_comm: 64.0"
    file = table(header, *[layer(name="embedding_layer"), layer()] * 4)
    assert time_us(file, None, 0) == (4 + 3 - 1) * 2 * 111
    sends = [(each.peer, each.input_bytes) for each in read_trace(file).ranks[3] if each.kind == Kind.SEND]
    assert sends == [(5, 64)] * 4 + [(1, 64)] * 4


def test_a_replay_sends_what_the_rings_need(table):
    file = table(TRANSFORMER, layer("ALLGATHER", weights="ALLREDUCE"))
    result = run(star(8), jobs=[{"trace": file, "ranks": 8}])
    assert result.summary["messages"]["delivered_bytes"] == 8 * 800 + 2 * 2 * 3 * 800


@pytest.mark.parametrize(
    ("header", "row", "ranks", "message"),
    [
        ("DATA", layer(), None, "does not state how many ranks run it"),
        (TRANSFORMER, layer(), 5, "give a multiple of 2"),
        (f"{SIMAI} ep: 4", layer(), 12, "give a multiple of 8"),
        ("HYBRID_TRANSFORMER", layer(), 4, "add model_parallel_NPU_group"),
        ("DATTA", layer(), 4, "line 1: 'DATTA' is no parallelism; did you mean 'data'"),
        ("DATA", layer("ALLREDUCEE"), 4, "line 3: fc: 'ALLREDUCEE' is no collective"),
        ("DATA", layer()[:25], 4, "line 3: fc: has 6 columns"),
        ("DATA", layer().replace("800", "-8"), 4, "line 3: fc: a size is '-8'"),
        ("DATA", "", 4, "declares 1 layers but has 0"),
        (f"{SIMAI} checkpoints: 2 0", layer(), 4, "line 1: checkpoints needs a count"),
        (f"{SIMAI} checkpoint_initiates: 1 0", layer(), 4, "layer 0 has no checkpoint"),
    ],
)
def test_bad_tables(table, header, row, ranks, message):
    with pytest.raises(InputError, match=rf"table\.txt: .*{message}"):
        read_trace(table(header, row), ranks)
