"""Small scenarios, and ways to run them, that many tests share."""

import linecache
import math
import textwrap
from pathlib import Path

import fabric
from fabric.engine.protocol import EngineOptions
from fabric.plan.prepare import prepare
from fabric.results.result import tables_of
from fabric.study.execute import Observer, execute

ROOT = Path(__file__).parents[1]
POLICIES = ["pfc", "dcqcn", "timely"]
SPINE_LEAF = {"kind": "spine-leaf", "leaves": 4, "spines": 2, "hosts_per_leaf": 4}


def star(hosts, **keys):
    return {"kind": "star", "hosts": hosts, **keys}


def torus(*shape, **keys):
    return {"kind": "torus", "shape": list(shape), **keys}


def flow(src, dst, size, **keys):
    return {"src": src, "dst": dst, "size": size, **keys}


def incast(senders, size, **keys):
    return [flow(src, senders, size, **keys) for src in range(senders)]


def run(topology, policy="pfc", **keys):
    return fabric.run({"topology": topology, "policy": policy, **keys})


def run_tuned(scenario, **options):
    return execute(prepare(fabric.load(scenario)), EngineOptions(**options), Observer())


def ps(seconds):
    return round(seconds * 1e12)


def write(folder, name, text):
    path = folder / name
    path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return str(path)


def assert_same_results(one, other):
    assert one.summary | {"cost": None} == other.summary | {"cost": None}
    for name in tables_of(one.summary):
        assert getattr(one, name).equals(getattr(other, name)), name


def goodput_bps(result, since_s=0.0):
    """Of each flow in turn, from the first bin that starts at or after `since_s` to the run's end."""
    series = result.rate_series
    interval_s = series["interval_s"][0]
    start_s = math.ceil(since_s / interval_s) * interval_s
    late = series.filter(series["time_s"] > start_s - interval_s / 2)
    bits = [late.filter(flow=index)["goodput_bps"].sum() * interval_s for index in range(len(result.scenario.flows))]
    return [each / (result.summary["makespan_s"] - start_s) for each in bits]


def notebook():
    """A function that runs a cell as IPython does, and returns the notebook's names."""
    names = {"__name__": "__main__"}

    def run_cell(text):
        text = textwrap.dedent(text).lstrip("\n") + "\n"
        file = f"<cell {hash(text)}>"
        linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
        exec(compile(text, file, "exec"), names)
        return names

    return run_cell
