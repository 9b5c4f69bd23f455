"""Jobs made from models. The formulas are those of Narayanan et al., SC 2021, as in docs/internals/model.md."""

from collections import Counter
from itertools import pairwise
from random import Random

import numpy as np
import pytest

import fabric
from fabric.scenario.models import bundled_models
from fabric.workload.models import model_trace
from fabric.workload.models.layers import architecture_of
from fabric.workload.models.layout import Layout
from fabric.workload.models.pipeline import passes_of
from fabric.workload.models.training import training_of
from fabric.workload.trace import Kind
from tests.support import run, star

SMALL = {"layers": 4, "hidden": 64, "sequence": 32, "vocabulary": 128, "micro_batch": 3}
SMALL_ACTIVATION_BYTES = 3 * 32 * 64 * 2
SMALL_PARAMETERS = 12 * 4 * 64**2 + 13 * 4 * 64 + (128 + 32) * 64
INSTANT = {"link_rate": "100Tbps", "link_delay": "1ns"}


def trace(ranks, server_ranks=1, **keys):
    return model_trace(fabric.Model(**keys), ranks, None, server_ranks)


def sent_bytes(trace, rank):
    """By kind of group, on rings."""
    sent = Counter()
    for each in trace.ranks[rank]:
        if each.kind is Kind.SEND:
            sent["pipeline"] += each.input_bytes
        elif each.kind.is_collective:
            n = len(trace.groups[each.group])
            factor = {Kind.ALLREDUCE: 2, Kind.ALLGATHER: n}.get(each.kind, 1)
            sent[each.group.rpartition(" ")[0]] += each.input_bytes * factor * (n - 1) / n
    return dict(sent)


def compute_s(trace, rank):
    return sum(each.duration_ps for each in trace.ranks[rank]) / 1e12


def sizes(trace, kind):
    return [each.input_bytes for each in trace.ranks[0] if each.kind is kind]


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("gpt3-175b", 12 * 96 * 12288**2 + 13 * 96 * 12288 + (51200 + 2048) * 12288),
        ("fugaku-llm-13b", 12 * 40 * 5184**2 + 13 * 40 * 5184 + (49152 + 2048) * 5184),
        ("llama3-70b", 70_553_706_496),
        ("llama3-405b", 405_853_388_800),
        ("mixtral-8x7b", 46_702_792_704),
        ("resnet-50", 102_228_128 // 4),  # the gradients that a recording reduces
        (
            "dlrm",
            sum((a + 1) * b for w in ([13, 512, 256, 128], [479, 1024, 1024, 512, 256, 1]) for a, b in pairwise(w)),
        ),
    ],
)
def test_the_bundled_models_have_their_parameters(name, parameters):
    assert architecture_of(fabric.Model(name=name).in_force).parameters == pytest.approx(parameters, abs=1)


def test_deepseek_has_its_671_billion_parameters_and_uses_37():
    model = architecture_of(fabric.Model(name="deepseek-v3").in_force)
    active = sum(layer.parameters + layer.expert_parameters * 8 / 256 for layer in model.all_layers)
    assert (model.parameters // 1e9, active // 1e9) == (671, 37)


def test_gpt3_has_megatrons_volumes_and_work():
    layers, h, s, vocabulary, t, p, d, m = 96, 12288, 2048, 51200, 8, 8, 2, 3
    job = trace(t * p * d, name="gpt3-175b", micro_batches=m)
    activation, own, table = s * h * 2, (12 * h**2 + 13 * h) * layers / p, vocabulary * h
    for rank, neighbours, parameters in ((0, 1, own + table + s * h), (70, 2, own), (127, 1, own + table)):
        expected = {
            "tensor": m * (layers / p * 12 + neighbours) * activation * (t - 1) / t,
            "pipeline": m * activation / t * neighbours,
            "data": 2 * (2 * parameters / t) * (d - 1) / d,
        }
        assert sent_bytes(job, rank) == pytest.approx(
            expected | {"embedding": 157_286_400} if neighbours == 1 else expected
        )
    flops = 96 * m * d * s * layers * h**2 * (1 + s / (6 * h) + vocabulary / (16 * layers * h))
    assert sum(compute_s(job, rank) for rank in job.ranks) * 140e12 == pytest.approx(flops)
    assert (job.groups["tensor 8"], job.groups["data 17"]) == (tuple(range(8, 16)), (17, 25))


def test_fugaku_llm_has_its_published_traffic():
    job = trace(6 * 8 * 2, name="fugaku-llm-13b")
    assert sizes(job, Kind.ALLREDUCE)[0] == pytest.approx(42.5e6, rel=0.001)
    sent = sent_bytes(job, 12)
    assert sent["tensor"] - 5 * sent["pipeline"] == pytest.approx(9.9e9, rel=0.005)  # less the gathers of what it gets
    assert sent["data"] * 2 * 287 / 288 == pytest.approx(2.1e9, rel=0.05)


def test_resnets_buckets_are_those_that_pytorch_made():
    assert sizes(trace(2, name="resnet-50"), Kind.ALLREDUCE) == [8196000, 31502336, 26255360, 26550272, 9724160]


def test_dlrm_exchanges_its_lookups_each_way():
    assert sizes(trace(8, name="dlrm"), Kind.ALLTOALL) == [2048 * 26 * 128 * 4] * 2


@pytest.mark.parametrize(
    ("zero", "batches", "times"), [(0, 3, 2), (1, 3, 2), (2, 1, 2), (2, 3, 4), (3, 1, 3), (3, 2, 6)]
)
def test_zero(zero, batches, times):
    job = trace(8, **SMALL, zero=zero, micro_batches=batches, bucket="100kB", precision="fp16")
    assert sent_bytes(job, 5) == {"data": pytest.approx(times * 2 * SMALL_PARAMETERS * 7 / 8, rel=1e-4)}


@pytest.mark.parametrize(("zero", "times"), [(0, 4 + 4), (1, 4 + 2)])
def test_gradients_have_four_bytes_under_bf16(zero, times):
    assert sent_bytes(trace(8, **SMALL, zero=zero), 5) == {
        "data": pytest.approx(times * SMALL_PARAMETERS * 7 / 8, rel=1e-4)
    }


def test_a_pipeline_exchanges_sharded_weights_once():
    one, three = (sent_bytes(trace(8, **SMALL, pipeline_parallel=2, zero=zero), 0) for zero in (1, 3))
    assert one == three


def test_only_the_first_stage_has_buckets_and_only_with_overlap():
    keys = SMALL | {"vocabulary": None, "pipeline_parallel": 2, "bucket": "1kB"}
    for overlap, counts in ((["data"], [2, 1]), ([], [1, 1])):
        job = trace(4, **keys, overlap=overlap)
        assert [sum(each.kind is Kind.ALLREDUCE for each in job.ranks[rank]) for rank in (0, 2)] == counts


def test_a_layer_has_ten_tensor_collectives_with_sequence_parallelism():
    job = trace(4, **SMALL, tensor_parallel=4, sequence_parallel=True)
    assert sizes(job, Kind.ALLGATHER) == [SMALL_ACTIVATION_BYTES / 4] * 6 * 4
    assert sizes(job, Kind.REDUCESCATTER) == [SMALL_ACTIVATION_BYTES] * 4 * 4
    in_fp8 = trace(4, **SMALL, tensor_parallel=4, sequence_parallel=True, precision="fp8")
    assert set(sizes(in_fp8, Kind.ALLGATHER)) == {SMALL_ACTIVATION_BYTES / 8}


@pytest.mark.parametrize("virtual", [1, 2])
def test_each_virtual_stage_sends_its_part_of_the_activations(virtual):
    job = trace(
        12, **SMALL | {"layers": 6}, tensor_parallel=4, pipeline_parallel=3, virtual_stages=virtual, micro_batches=6
    )
    assert sent_bytes(job, 4)["pipeline"] == 6 * 2 * virtual * SMALL_ACTIVATION_BYTES / 4


def test_keys_and_values_go_round_the_context_group():
    job = trace(16, **SMALL, heads=8, kv_heads=2, tensor_parallel=2, context_parallel=4)
    kv_bytes = 3 * 32 * 2 * (2 * 8) * 2 / 2
    assert sent_bytes(job, 3)["context"] == 4 * 3 * kv_bytes * 3 / 4
    assert sent_bytes(job, 3)["tensor"] == 4 * 8 * SMALL_ACTIVATION_BYTES / 4 / 2
    assert (job.groups["context 1"], job.groups["data 1"]) == ((1, 3, 5, 7), tuple(range(1, 16, 2)))
    assert "The global batch is 6" in job.assumptions[0]


def test_replicas_can_come_last():
    job = trace(16, **SMALL, tensor_parallel=2, context_parallel=2, pipeline_parallel=2, rank_order="tp-cp-pp-dp")
    assert job.groups["data 1"] == (1, 3, 9, 11)
    assert {each.peer for each in job.ranks[9] if each.kind is Kind.SEND} == {13}


def test_selective_recomputation_repeats_only_attention():
    plain, selective = (
        compute_s(trace(1, **SMALL, teraflops=1e-6, recompute=each), 0) for each in (False, "selective")
    )
    assert (selective - plain) * 1e6 == pytest.approx(3 * 4 * 4 * 32**2 * 64)


def test_experts():
    job = trace(12, **SMALL, family="llama", experts=8, top_k=2, expert_parallel=4, micro_batches=2)
    sent = sent_bytes(job, 5)
    assert sent["expert"] == 2 * 4 * 4 * 2 * SMALL_ACTIVATION_BYTES * 3 / 4
    assert sent["expert data"] == pytest.approx(2 * 4 * (4 * 2 * 3 * 64 * 256) * 2 / 3)  # two experts on each rank
    assert (job.groups["expert 4"], job.groups["expert data 1"]) == ((4, 5, 6, 7), (1, 5, 9))


def test_a_tensor_group_sends_each_token_to_its_experts_once():
    mixture = SMALL | {"experts": 4, "top_k": 2, "expert_parallel": 4, "tensor_parallel": 2}
    job = trace(8, **mixture)
    assert set(sizes(job, Kind.ALLTOALL)) == {2 * SMALL_ACTIVATION_BYTES / 2}
    assert sizes(job, Kind.REDUCESCATTER).count(2 * SMALL_ACTIVATION_BYTES) == 4 * 2


def test_a_shared_expert_computes_and_sends_nothing():
    plain, shared = (trace(4, **SMALL, experts=4, teraflops=1e-6, shared_experts=count) for count in (None, 2))
    assert sizes(plain, Kind.ALLTOALL) == sizes(shared, Kind.ALLTOALL)
    assert (compute_s(shared, 0) - compute_s(plain, 0)) * 1e6 == pytest.approx(3 * 4 * 2 * 96 * 2 * (2 * 64 * 256))


def test_uneven_routing_makes_hot_ranks_and_loses_no_token():
    keys = SMALL | {"layers": 1, "experts": 64, "top_k": 2, "teraflops": 1e-6}
    even, job = trace(64, **keys), trace(64, **keys, expert_imbalance=0.5)
    dispatch, combine = np.array(
        [[each for each in job.ranks[rank] if each.kind is Kind.ALLTOALL][:2] for rank in range(64)]
    ).T
    got_bytes = np.sum([each.split_bytes for each in dispatch], axis=0)
    assert got_bytes.mean() == pytest.approx(2 * SMALL_ACTIVATION_BYTES, rel=0.002)
    assert got_bytes.std() / got_bytes.mean() == pytest.approx(0.5, rel=0.05)
    assert [each.input_bytes for each in combine] == pytest.approx(got_bytes, abs=64)
    more_s = np.array([compute_s(job, rank) - compute_s(even, rank) for rank in range(64)])
    assert more_s * 1e6 == pytest.approx((got_bytes / got_bytes.mean() - 1) * 3 * 2 * 96 * 2 * 2 * 64 * 256, abs=2e5)


@pytest.mark.parametrize("most", [None, 2])
def test_a_token_goes_once_to_each_server_that_has_one_of_its_experts(most):
    """Against tokens that are routed one by one."""
    keys = {"experts": 64, "top_k": 6, "expert_parallel": 16, "dispatch": "per-server", "servers_per_token": most}
    job, random, servers, ranks = trace(16, 4, **SMALL, **keys), np.random.default_rng(1), 0, 0
    for _ in range(4000):
        offered = (16 * random.choice(4, most or 4, replace=False)[:, None] + np.arange(16)).ravel()
        experts = random.choice(offered, 6, replace=False)
        servers, ranks = servers + len(set(experts // 16)) / 4000, ranks + len(set(experts // 4)) / 4000
    assert np.divide(sizes(job, Kind.ALLTOALL)[:2], SMALL_ACTIVATION_BYTES) == pytest.approx([servers, ranks], rel=0.01)
    assert (job.groups["expert rail 1"], job.groups["expert server 4"]) == ((1, 5, 9, 13), (4, 5, 6, 7))


def test_deepseek_sends_its_published_bytes_for_each_token():
    job = trace(64, 8, name="deepseek-v3", pipeline_parallel=1, layers=4, micro_batches=1)
    out_bytes, _, back_bytes, _ = sizes(job, Kind.ALLTOALL)[:4]
    assert out_bytes / back_bytes == pytest.approx(7392 / 14336)
    assert 0.89 * 235e6 < back_bytes < 235e6  # at most four servers, and nearly always all of them


def test_the_fabric_delivers_the_formulas_bytes():
    model = SMALL | {"tensor_parallel": 2, "pipeline_parallel": 2, "micro_batches": 3}
    summary = run(star(12), jobs=[{"model": model, "ranks": 12, "iterations": 2}]).summary
    table_bytes = 4 * 128 * 64 / 2
    gradient_bytes = 4 * SMALL_PARAMETERS / 4 + table_bytes / 2  # the last stage has a copy of the table
    each = 3 * (2 * 8 + 2) * SMALL_ACTIVATION_BYTES / 2 + 2 * gradient_bytes * 2 / 3 + table_bytes
    assert summary["messages"]["delivered_bytes"] == pytest.approx(2 * 12 * each)
    assert "tensor 2 x data 3 x pipeline 2. The global batch is 27" in " ".join(summary["assumptions"])


@pytest.mark.parametrize("overlap", [[], ["pipeline"]])
@pytest.mark.parametrize(
    ("stages", "virtual", "batches"), [(2, 1, 1), (4, 1, 2), (4, 1, 13), (2, 2, 2), (4, 2, 4), (2, 4, 6), (4, 2, 9)]
)
def test_a_pipeline_has_its_bubble(stages, virtual, batches, overlap):
    model = SMALL | {"layers": 8, "vocabulary": None, "teraflops": 0.001, "overlap": overlap}
    model |= {"pipeline_parallel": stages, "virtual_stages": virtual, "micro_batches": batches}
    summary = run(star(4, **INSTANT), jobs=[{"model": model, "ranks": stages}]).summary
    ideal_s = batches * 3 * 3 * 32 * 8 * (24 * 64**2 + 4 * 32 * 64) / stages / 1e9
    assert summary["makespan_s"] / ideal_s - 1 == pytest.approx((stages - 1) / (virtual * batches), rel=1e-4)


def test_a_stage_holds_no_more_micro_batches_than_there_are_stages_from_it_on():
    passes = passes_of(1, training_of({"micro_batches": 6}, Layout(1, 1, 1, 4), None))
    assert "".join("fb"[each.is_backward] for each in passes) == "fffbfbfbfbbb"


@pytest.mark.parametrize("seed", range(40))
def test_any_layout_finishes_and_does_the_same_work(seed):
    random = Random(seed)
    tensor, context, stages, replicas = (random.choice(each) for each in ([1, 2], [1, 2], [1, 2, 3], [1, 2]))
    keys = SMALL | {"layers": random.randint(7, 10), "micro_batches": random.randint(1, 8), "teraflops": 0.001}
    keys |= random.choice([{}, {"experts": 4, "top_k": 2, "shared_experts": 1, "dense_layers": 1}])
    layout = {
        "tensor_parallel": tensor,
        "context_parallel": context,
        "pipeline_parallel": stages,
        "virtual_stages": random.randint(1, 3) if stages > 1 else 1,
        "zero": random.randint(0, 3),
        "sequence_parallel": random.random() < 0.5,
        "rank_order": random.choice(["tp-cp-dp-pp", "tp-cp-pp-dp"]),
        "overlap": random.sample(["data", "tensor", "pipeline", "expert"], random.randint(0, 4)),
    }
    if "experts" in keys:
        layout |= {"expert_imbalance": random.choice([0, 0.5]), "dispatch": random.choice(["direct", "per-server"])}
    ranks = tensor * context * stages * replicas
    topology = {"kind": "rail", "servers": 12, "server": {"gpus": 2, "nvlink_rate": "100GB/s"}}
    job = run(topology, jobs=[{"model": keys | layout, "ranks": ranks, "iterations": 2}], engine="flow").summary[
        "jobs"
    ][0]
    assert job["turnaround_s"] is not None
    assert job["step"]["compute_s"] * ranks == pytest.approx(replicas * compute_s(trace(1, **keys), 0), rel=1e-6)


@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        ("data", {}),
        ("data", {"zero": 1}),
        ("data", {"zero": 3}),
        ("tensor", {"tensor_parallel": 4, "sequence_parallel": True}),
        ("pipeline", {"pipeline_parallel": 2, "virtual_stages": 2, "micro_batches": 8}),
        ("expert", {"experts": 4, "micro_batches": 8, "gradient_bytes": 0.01}),
    ],
)
def test_overlap_hides_its_own_kind_of_traffic(kind, keys):
    model = SMALL | keys | {"layers": 8, "vocabulary": None, "teraflops": 0.01, "bucket": "1kB"}
    jobs = ({"model": model | {"overlap": each}, "ranks": 2 if kind == "pipeline" else 4} for each in ([], [kind]))
    shown_s, hidden_s = (run(star(4), jobs=[job], engine="flow").summary["jobs"][0]["exposed_comm_s"] for job in jobs)
    assert hidden_s < 0.25 * shown_s


@pytest.mark.parametrize("flops", [10**7, 10**8])
def test_buckets_are_reduced_while_the_backward_pass_goes_on(flops):
    """Bucket i ends at max(ready, the end of the one before) + its time."""
    model = {"parameters": [10**6] * 4, "flops": [flops] * 4, "bucket": "1MB", "teraflops": 1}
    result = run(star(2), jobs=[{"model": model, "ranks": 2}])
    reduce_s, end_s = run(star(2), jobs=[{"size": "2MB", "ranks": 2}]).summary["makespan_s"], 0
    for bucket in range(1, 5):
        end_s = max(end_s, (4 + 2 * bucket) * flops / 1e12) + reduce_s
    assert result.summary["makespan_s"] == pytest.approx(end_s)


@pytest.mark.parametrize(
    ("keys", "ranks", "layout"),
    [
        ({"name": "gpt3-175b"}, 128, "tensor 8 x data 2 x pipeline 8"),
        ({"name": "gpt3-175b"}, 24, "tensor 8 x data 1 x pipeline 3"),
        ({"name": "gpt3-175b", "pipeline_parallel": 4}, 8, "tensor 2 x data 1 x pipeline 4"),
        ({"name": "llama3-70b"}, 64, "tensor 4 x context 2 x data 2 x pipeline 4, with 5 virtual stages"),
        ({"name": "llama3-70b", "tensor_parallel": 8, "pipeline_parallel": 1}, 64, "tensor 8 x data 8 x pipeline 1,"),
        ({"name": "mixtral-8x7b"}, 16, "tensor 1 x data 4 x pipeline 4, with the experts spread over 4"),
        ({"layers": 96, "hidden": 12288, "sequence": 2048}, 128, "tensor 8 x data 2 x pipeline 8"),
        ({"layers": 12, "hidden": 768, "sequence": 1024}, 16, "tensor 1 x data 16 x pipeline 1"),
    ],
)
def test_parallelism_fits_the_ranks(keys, ranks, layout):
    assert layout in trace(ranks, **keys, micro_batches=1).assumptions[0]


@pytest.mark.parametrize("name", bundled_models())
@pytest.mark.parametrize("ranks", [1, 7, 16])
def test_every_model_runs_on_any_number_of_ranks(name, ranks):
    is_transformer = "hidden" in fabric.Model(name=name).in_force
    small = {"layers": 8, "hidden": 8, "feed_forward": 8, "sequence": 8, "vocabulary": 8, "micro_batches": 2}
    model = {"name": name} | (small if is_transformer else {"value_bytes": 0.01})
    summary = run(star(16), jobs=[{"model": model, "ranks": ranks}]).summary
    assert summary["status"] == "completed" and summary["jobs"][0]["turnaround_s"] > 0


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ({"model": "gpt-3"}, r"jobs\.0\.model\.name: there is no model 'gpt-3'"),
        ({"model": {"layers": 2}}, r"jobs\.0\.model\.hidden: is missing"),
        ({"model": {"name": "dlrm", "tensor_parallel": 2}}, "is for a transformer"),
        ({"model": {"name": "dlrm", "flops": [1]}}, "lists 1 layers, and parameters 8"),
        ({"model": SMALL | {"top_k": 2}}, r"model\.experts: is missing"),
        ({"model": SMALL | {"tensor_parallel": 3}}, r"jobs\.0\.model: tensor_parallel = 3 does not divide the job's 8"),
        ({"model": SMALL | {"pipeline_parallel": 8}}, "more than the 4 layers"),
        ({"model": SMALL | {"experts": 6, "expert_parallel": 4}}, "does not divide the 6 experts"),
        ({"model": SMALL | {"layers": 10**6, "micro_batches": 10**7}}, "operations are over the limit"),
        ({"model": SMALL | {"hidden": 10**7, "sequence": 10**7, "teraflops": 1e9}}, "over the limit"),
        ({"model": SMALL | {"virtual_stages": 2}}, "too many for a job with no pipeline"),
        ({"model": SMALL | {"virtual_stages": 4, "pipeline_parallel": 2}}, "give at most 3"),
        ({"model": SMALL | {"overlap": ["weights"]}}, r"model\.overlap: .* give a list of any of"),
        ({"model": SMALL | {"recompute": "some"}}, r"model\.recompute: .*selective"),
        ({"model": SMALL | {"experts": 4, "servers_per_token": 2}}, "needs dispatch"),
        ({"model": SMALL | {"experts": 4, "dense_layers": 4}}, "leaves none of the 4 layers"),
        ({"model": {"name": "dlrm", "recompute": "selective"}}, "repeats only attention"),
        ({"model": "dlrm", "size": "1MB"}, "size: comes from the model"),
        ({"model": "dlrm", "trace": "t.csv"}, "keep just one"),
    ],
)
def test_mistakes_are_named(job, message):
    with pytest.raises(fabric.InputError, match=message):
        run(star(8), jobs=[{"ranks": 8} | job])


def test_a_named_model_takes_overrides_and_is_stored(tmp_path):
    scenario = {"topology": star(2), "jobs": [{"model": "dlrm", "ranks": 2}]}
    first = fabric.run(scenario, settings={"jobs.0.model.micro_batch": 1}, out=tmp_path)
    assert first.collectives.filter(collective="alltoall")["size_bytes"].to_list() == [26 * 128 * 4] * 2
    assert fabric.run(tmp_path / "scenario.toml").collectives.equals(first.collectives)
