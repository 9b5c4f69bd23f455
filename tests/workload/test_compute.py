"""A transformer's compute and memory on a named processor, and the MFU that follows."""

import pytest

import fabric
from fabric.workload.models import model_trace
from fabric.workload.models.processors import PROCESSORS
from tests.support import run

H100, A100 = PROCESSORS["h100"], PROCESSORS["a100"]
SERVER = {"kind": "rail", "servers": 1}


def shape(hidden, sequence=2048, **keys):
    return {"layers": 1, "hidden": hidden, "sequence": sequence} | keys


def seconds(keys, processor=H100):
    return sum(each.duration_ps for each in model_trace(fabric.Model(**keys), 1, processor).ranks[0]) / 1e12


def share_of_peak(hidden, micro_batch, processor=H100, **keys):
    flops = 72 * 128 * micro_batch * hidden**2
    return (
        flops
        / seconds(shape(hidden, 128, micro_batch=micro_batch, **keys), processor)
        / (processor.peak_teraflops * 1e12)
    )


def test_efficiency_rises_with_the_matrices_to_that_of_large_ones():
    shares = [share_of_peak(hidden, hidden // 64) for hidden in (256, 1024, 4096, 16384, 2**18)]
    assert shares == sorted(shares) and shares[0] < shares[-1] / 3
    assert shares[-1] == pytest.approx(H100.matrix_efficiency, rel=0.02)
    assert share_of_peak(2**18, 2**12, efficiency=0.5) == pytest.approx(0.5, rel=0.02)
    assert share_of_peak(2**18, 2**12, precision="fp8") == pytest.approx(2 * H100.fp8_efficiency, rel=0.04)


def test_the_optimiser_runs_once_at_the_rate_of_memory():
    one, two = (seconds(shape(4096, micro_batches=count)) for count in (1, 2))
    assert 2 * one - two == pytest.approx(12 * 4096**2 * 40 / (3.35e12 * 0.65), rel=0.001)


def test_teraflops_overrides_the_processor():
    flops = 3 * 2048 * (24 * 1024**2 + 4 * 2048 * 1024)
    assert seconds(shape(1024, teraflops=100, precision="fp8"), A100) == pytest.approx(flops / 100e12)


def test_attention_is_fused_but_for_a_gpt_on_an_old_gpu():
    for processor, family, is_fused in ((A100, "gpt", False), (A100, "llama", True), (H100, "gpt", True)):
        usual, fused, unfused = (
            seconds(shape(1024, family=family, flash_attention=each), processor) for each in (None, True, False)
        )
        assert fused < unfused and usual == (fused if is_fused else unfused)


def test_an_a100_has_no_fp8():
    with pytest.raises(fabric.InputError, match="precision: the A100 has no FP8"):
        seconds(shape(1024, precision="fp8"), A100)


def test_a_servers_keys_change_its_gpu():
    job = {"model": shape(512, family="llama"), "ranks": 1}
    servers = "dgx-h100", "dgx-h200", {"name": "dgx-h200", "peak_teraflops": 2000}
    usual, more_memory, quicker = (run(SERVER | {"server": each}, jobs=[job]).summary["makespan_s"] for each in servers)
    assert usual > more_memory > quicker


@pytest.mark.parametrize(("precision", "peak"), [("bf16", 989e12), ("fp8", 1978e12)])
def test_mfu_counts_no_recomputation(precision, peak):
    model = shape(1024, vocabulary=4096, micro_batch=2, micro_batches=3, recompute=True, precision=precision)
    job = run(SERVER, jobs=[{"model": model | {"tensor_parallel": 2}, "iterations": 2}], engine="flow").summary["jobs"][
        0
    ]
    tokens_per_s = 4 * 6 * 2048 / job["iteration_s"]["mean"]
    assert job["tokens_per_s"] == pytest.approx(tokens_per_s)
    assert job["mfu"] == pytest.approx(
        tokens_per_s * (6 * (12 * 1024**2 + 4096 * 1024) + 12 * 2048 * 1024) / (8 * peak)
    )


@pytest.mark.parametrize(
    ("keys", "ranks", "fits"),
    [
        # Korthikanti et al., Figure 1: none of their models fits in 80 GB until attention is recomputed.
        ({"name": "gpt3-175b", "recompute": False, "virtual_stages": 3}, 64, False),
        ({"name": "gpt3-175b", "recompute": "selective", "sequence_parallel": True, "virtual_stages": 3}, 64, True),
        ({"name": "gpt3-175b"}, 64, True),
        ({"name": "gpt3-175b"}, 32, False),  # 16 bytes for each of 5.5 billion parameters
        ({"name": "llama3-70b"}, 64, True),
        ({"name": "llama3-70b"}, 8, False),
        ({"name": "deepseek-v3", "teraflops": 1, "micro_batches": 17}, 1024, True),
        ({"name": "llama3-70b", "pipeline_parallel": 1, "zero": 3, "recompute": True, "micro_batches": 1}, 32, True),
    ],
)
def test_it_says_when_a_layout_cannot_fit(keys, ranks, fits):
    warnings = model_trace(fabric.Model(**keys), ranks, A100).warnings
    assert ["does not fit in the A100's" in each for each in warnings] == [True] * (not fits)


def test_that_is_said_before_the_run(capsys):
    summary = run(SERVER, jobs=[{"model": shape(2**15), "ranks": 1}]).summary
    assert "does not fit" in capsys.readouterr().err and "does not fit" in summary["assumptions"][0]
