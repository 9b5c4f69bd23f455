import io

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import fabric
from fabric.report.figures.style import BUILT_IN
from tests.support import flow, run, star, torus

WIRE = 4178 / 4096  # bytes on the wire for each of payload


def drawn(plot, *arguments, **options):
    ax = Figure().add_subplot()
    assert plot(*arguments, ax=ax, **options) is ax.figure
    return ax


def area(line):
    times_s, values = line.get_data()
    return np.diff(times_s) @ values[:-1]


def test_goodput_adds_up_to_what_each_tag_sent(jammed, markup):
    ax = drawn(fabric.plot_series, jammed, "goodput", only=[markup, "calm"])
    assert [area(line) for line in ax.lines] == pytest.approx([8 * 8e6, 8 * 1e6])
    assert ax.lines[1].get_ydata()[-1] == 0  # idle intervals have no rows


def test_goodput_adds_up_in_a_run_shorter_than_an_interval():
    result = run(star(2), flows=[flow(0, 1, 1000)], output={"series_interval": "1ms"})
    times_s, goodputs_bps = drawn(fabric.plot_series, result, "goodput").lines[0].get_data()
    assert list(times_s) == pytest.approx([0, result.summary["makespan_s"]])
    assert goodputs_bps[0] == pytest.approx(8000 / times_s[1])


def test_pauses_add_up_to_the_ports_totals(jammed):
    [line] = drawn(fabric.plot_series, jammed, "pause").lines
    assert area(line) == pytest.approx(jammed.ports["paused_s"].sum()) and area(line) > 0
    assert line.get_color() == BUILT_IN["pfc"][0]
    assert area(drawn(fabric.plot_series, jammed, "pause", only="host5->switch0").lines[0]) == 0


def test_the_hottest_half_link_is_the_one_into_the_incast(jammed):
    ax = drawn(fabric.plot_links, jammed)
    links = ax.collections[0]
    assert links.get_array()[-1] == pytest.approx(1, abs=0.02)
    assert links.get_segments()[-1] == pytest.approx(np.array([[0.5, 0], [(0.5 + 4.5 / 7) / 2, 0.5]]))
    assert links.get_array().count() == 14 and len(links.get_segments()) == 14  # ACKs use the way back


@pytest.mark.parametrize(("dst", "step"), [(4, (0.5, 0)), (16, (-0.5, 0)), (1, (0, 0.5)), (3, (0, -0.5))])
def test_a_torus_link_points_to_its_neighbour_even_round_the_ring(dst, step):
    result = run(torus(5, 4), flows=[flow(0, dst, "100kB")], engine="flow")
    hottest = drawn(fabric.plot_links, result).collections[0].get_segments()[-1]
    assert hottest == pytest.approx(np.array([(0, 0), step]))


def test_a_timeline_shows_compute_and_then_the_collective(ring):
    ax = drawn(fabric.plot_timeline, fabric.run(ring))
    compute, allreduce = ([path.get_extents() for path in each.get_paths()] for each in ax.collections[:2])
    assert [each.get_label() for each in ax.collections[:2]] == ["compute", "allreduce"]
    assert [label.get_text() for label in ax.get_yticklabels()] == [f"ring, rank {rank}" for rank in range(4)]
    assert [box.width for box in compute] == pytest.approx([1e-3] * 8)
    assert min(box.x0 for box in allreduce) == pytest.approx(1e-3)
    busy_s = sum(box.width for box in allreduce) / 4
    assert busy_s == pytest.approx(2 * 6 * (100e3 * WIRE * 8 / 100e9 + 2.3e-6), rel=0.05)


def test_a_queue_that_rises_and_falls_evenly_is_at_least_half_full_for_half_of_that_time():
    result = run(star(3), flows=[flow(0, 2, 400 * 4096), flow(1, 2, 400 * 4096)], policy="pfc")
    for only in (None, "switch0->host2"):
        sizes_bytes, shares = drawn(fabric.plot_queues, result, only=only).lines[0].get_data()
        assert shares[0] == pytest.approx(1)
        assert np.interp(200 * 4178, sizes_bytes, shares) == pytest.approx(0.5, abs=0.025)


def test_slowdown_is_drawn_only_for_sizes_with_enough_messages():
    flows = [flow(0, 1, 1000, start=f"{10 * at}us") for at in range(100)] + [flow(0, 1, "1MB", start="2ms")]
    result = run(star(2), flows=flows)
    [line] = drawn(fabric.plot_slowdown, result).lines
    assert line.get_xydata() == pytest.approx(np.array([[1000, 1]]))
    assert "too few" in line.get_label().replace("\n", " ")
    with pytest.raises(fabric.InputError, match="1,000 messages"):
        fabric.plot_slowdown(result, "p999", ax=Figure().add_subplot())


def test_a_scaling_curve_is_in_the_order_of_its_quantities(rates):
    line = drawn(fabric.plot_comparison, rates).lines[0]
    assert list(line.get_xdata()) == [10e9, 100e9]
    expected_s = [2 * (1e-3 + 6 * 100e3 * WIRE * 8 / rate_bps) for rate_bps in (10e9, 100e9)]
    assert list(line.get_ydata()) == pytest.approx(expected_s, rel=0.03)
    with pytest.raises(fabric.InputError, match="too few samples"):
        fabric.plot_comparison(rates, "latency_p99_s")  # 48 messages a run


@pytest.mark.parametrize("plot", [fabric.plot_series, fabric.plot_links])
@pytest.mark.parametrize("quantity", ["queue", "pause"])
def test_the_flow_engine_has_no_queues_or_pauses_to_draw(jam, plot, quantity):
    with pytest.raises(fabric.InputError, match="flow engine does not model"):
        plot(fabric.run(jam, engine="flow"), quantity)


def test_mistakes_are_named(jammed, rates):
    mistakes = {
        "did you mean 'queue'": lambda: fabric.plot_series(jammed, "queues"),
        "did you mean 'calm'": lambda: fabric.plot_tail(jammed, only="clam"),
        "no link": lambda: fabric.plot_series(jammed, only="host0"),
        "one run": lambda: fabric.plot_links(rates),
        "takes a comparison": lambda: fabric.plot_comparison(jammed),
        "no varied key": lambda: fabric.plot_comparison(rates, along="mtu"),
        "one matplotlib Axes": lambda: fabric.plot_timeline(jammed, ax=Figure()),
    }
    for words, mistake in mistakes.items():
        with pytest.raises(fabric.InputError, match=words):
            mistake()


def test_a_pdf_has_no_type_3_fonts(jammed):
    figure, pdf = fabric.plot_timeline(jammed), io.BytesIO()
    figure.savefig(pdf, format="pdf")
    pyplot.close(figure)
    assert b"/Type3" not in pdf.getvalue() and b"/FontFile2" in pdf.getvalue()


def test_goodput_never_seems_to_pass_the_line_rate_at_the_end():
    result = fabric.run({"topology": star(2), "flows": [flow(0, 1, "2MB")], "output": {"series_interval": "20us"}})
    times_s, goodputs_bps = drawn(fabric.plot_series, result, "goodput").lines[0].get_data()
    assert times_s[-1] == pytest.approx(result.summary["makespan_s"])
    assert list(goodputs_bps[1:]) == pytest.approx([100e9 / WIRE] * (len(times_s) - 1), rel=0.03)
