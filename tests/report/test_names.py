"""Awkward names go through every command, page and figure, and must come out as the same text."""

import base64
import csv
import io
import json
import re
import shlex
import tomllib
from pathlib import Path
from xml.etree import ElementTree

import pytest
import tomli_w
from matplotlib import rc_context
from matplotlib.figure import Figure

import fabric
from fabric.cli.answer import Answer, respond
from fabric.report import html
from fabric.report.figures import lettering
from fabric.report.terminal import toml_to_paste
from fabric.study.execute import Observer
from fabric.tools.bench.pages import _comment as comment
from tests.commands import fabricsim
from tests.report.test_html import Parsed
from tests.report.test_terminal import rendered
from tests.support import flow, star

pytestmark = pytest.mark.filterwarnings("error::UserWarning")  # such as of a missing glyph, or an empty legend

# Each name, and how it must read.
SHORT = {name: name for name in ("<b>&", "$x^$", "=1+1", "[red]:smile:", "../a", "{0}%s", "\"'\\$", "_^.*")}
SHORT |= {"a\x1b[2J": r"a\x1b[2J", "a\u202e\n": r"a\u202e\n"}
ALL, ALL_SHOWN = "_<b>$^$[red]\x1b{%s", r"_<b>$^$[red]\x1b{%s"
LONG, CHINESE = "W" * 499 + "Z", "\u8a13\u7df4"
NAMES = SHORT | {LONG: LONG, CHINESE: CHINESE}
POLICY = """
class Params:
    gain: float = 0.5

class State:
    level: float

def on_ack(conn, ack):
    conn.state.level += 1
"""


def cli(*arguments, status=0):
    """All that it prints, less the spaces and line breaks that wrapping may have moved."""
    reply = fabricsim(*arguments)
    shown = reply.err + reply.out
    assert reply.status == status, shown
    assert shown.replace("\n", "").isprintable()
    return "".join(shown.split())


def lacking(text, names=SHORT):
    return [shown for shown in names.values() if shown not in text]


def svg_text(data):
    """Glyphs are paths, and a comment before them holds the line that they spell."""
    parser = ElementTree.XMLParser(target=ElementTree.TreeBuilder(insert_comments=True))
    root = ElementTree.fromstring(data, parser)
    assert not [each for each in root.iter() if str(each.tag).endswith(("}b", "}script"))]
    return "".join("".join(unescaped(each.text).split()) for each in root.iter(ElementTree.Comment))


def unescaped(text):
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def text_drawn(plot, *arguments, **options):
    """On the user's own axes, made and saved under settings that run all text as TeX."""
    image = io.BytesIO()
    with rc_context({"text.usetex": True, "text.parse_math": False, "svg.fonttype": "none"}):
        figure = plot(*arguments, ax=Figure().add_subplot(), **options)
        figure.savefig(image, format="svg")
    return "".join(
        "".join("".join(each.itertext()).split()) for each in ElementTree.XML(image.getvalue()).iterfind(".//{*}text")
    )


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A topology file, a policy and a scenario, with the names as nodes, jobs, tags and variants."""
    folder = tmp_path_factory.mktemp("names")
    with (folder / f"{ALL}.csv").open("w", newline="", encoding="utf-8") as file:
        hosts = [name for name in SHORT if "\n" not in name]
        csv.writer(file).writerows([("device", "peer"), *((host, ALL) for host in hosts)])
    (folder / f"{ALL}.py").write_text(POLICY)
    keys = {
        "name": ALL,
        "topology": {"kind": "file", "path": f"{ALL}.csv"},
        "policy": {"name": f"{ALL}.py"},
        "jobs": [{"name": ALL, "ranks": 2, "size": 9000}],
        "flows": [flow(0, 1, 100 * (20 - at), tag=name) for at, name in enumerate(NAMES)],
        "output": {"explain_tail": True, "record": ["level"]},
    }
    (folder / "s.toml").write_text(tomli_w.dumps(keys), encoding="utf-8")
    small = {"topology": star(2), "policy": "pfc", "engine": "flow", "flows": [flow(0, 1, 100)]}
    variants = {name: {"seed": seed} for seed, name in enumerate([*SHORT, "", r"a\x1b[2J", "as written"])}
    (folder / f"{ALL}.toml").write_text(tomli_w.dumps(small | {"variants": variants}), encoding="utf-8")
    return folder


@pytest.fixture(autouse=True)
def in_project(project, monkeypatch, unarranged):
    monkeypatch.chdir(project)


@pytest.fixture(scope="module")
def result(project):
    return fabric.run(project / "s.toml")


def test_a_run_its_report_and_its_timeline(result):
    shown = cli("run", "s.toml", "--out", ALL)
    assert (
        not lacking(shown, SHORT | {CHINESE: CHINESE}) and shown.count("W") >= 499 and f"Results:{ALL_SHOWN}" in shown
    )
    assert ALL_SHOWN in cli("report", ALL, "--timeline")
    page = Parsed(Path(ALL, "report.html").read_text(encoding="utf-8"))
    assert not lacking(page.text, NAMES) and "b" not in page.tags and "Not drawn" not in page.text
    assert all(re.fullmatch(r"#part-\d+|data:image/svg\+xml;base64,[\w+/=]+", link) for link in page.links)
    images = "".join(svg_text(base64.b64decode(link.partition(",")[2])) for link in page.links if link[0] != "#")
    assert not lacking(images) and "W...W" in images and "WZ" in images
    events = json.loads(Path(ALL, "timeline.json").read_text())["traceEvents"]
    assert {*NAMES.values(), f"job {ALL_SHOWN}"} <= {event["args"].get("name") for event in events}
    assert [tag["tag"] for tag in fabric.load(ALL).summary["tags"]] == list(NAMES)
    assert Parsed(result._repr_html_()).tags.count("b") == 0


def test_every_figure_on_the_users_axes(result):
    jobs = [{"name": name, "ranks": 1, "size": 0, "compute": "1s"} for name in SHORT]
    cluster = fabric.run({"name": ALL, "topology": star(10), "jobs": jobs, "scheduler": {}, "engine": "flow"})
    sweep = fabric.sweep(f"{ALL}.toml", {"flows.0.tag": list(SHORT)})
    drawn = {
        "plot_series": text_drawn(fabric.plot_series, result, "goodput", only=list(SHORT)),
        "plot_timeline": text_drawn(fabric.plot_timeline, result),
        "plot_gantt": text_drawn(fabric.plot_gantt, cluster),
        "plot_step": text_drawn(
            fabric.plot_step, fabric.run({"topology": star(20), "jobs": [*jobs, jobs[0] | {"name": ALL}]})
        ),
        "plot_comparison": text_drawn(fabric.plot_comparison, sweep),
    }
    assert {name: lacking(text) for name, text in drawn.items()} == {name: [] for name in drawn}
    drawn = drawn | {
        "plot_tail": text_drawn(fabric.plot_tail, result),
        "plot_slowdown": text_drawn(fabric.plot_slowdown, result, "p50"),
        "plot_causes": text_drawn(fabric.plot_causes, result),
        "plot_state": text_drawn(fabric.plot_state, fabric.run("s.toml", settings={"flows": []}), "level"),
        "plot_queues": text_drawn(fabric.plot_queues, result),
        "plot_links": text_drawn(fabric.plot_links, result),
    }
    assert drawn.keys() == {name for name in fabric.__all__ if name.startswith("plot_")}
    assert [name for name, text in drawn.items() if ALL_SHOWN[:6] not in text] == []
    assert drawn["plot_tail"].count(ALL_SHOWN) == 2  # the title, and the policy in the legend


def test_the_users_own_text_is_left_alone(result):
    ax, other = Figure().subplots(2)
    note, label = ax.text(0, 0, r"\TeX", usetex=True), other.set_xlabel("", usetex=True)
    fabric.plot_tail(result, ax=iter([ax]))
    assert note.get_usetex() and label.get_usetex()


def test_a_comparison_its_table_and_its_folders(project, monkeypatch):
    monkeypatch.setattr("fabric.study.comparison.has_plot", lambda summary: False)
    monkeypatch.setattr(html, "_draw", lambda plot: html.Drawn([]))
    before = set(project.parent.iterdir())
    shown = cli("compare", f"{ALL}.toml", "--out", "compared")
    alike = {"": "''", "a\x1b[2J": r"'a\x1b[2J'", r"a\x1b[2J": r"'a\\x1b[2J'", "as written": "'aswritten'"}
    assert not lacking(shown, {name: f"{ALL_SHOWN}:{text}pfc" for name, text in (SHORT | alike).items()})
    assert all(re.fullmatch(r"[\w-]+", run.name) for run in Path("compared", "runs").glob("[!.]*"))
    assert set(project.parent.iterdir()) == before
    with Path("compared", "table.csv").open(newline="", encoding="utf-8") as file:
        variants = [row["variant"] for row in csv.DictReader(file)]
    assert variants[1 : 1 + len(SHORT)] == ["'" * (name[0] == "=") + name for name in SHORT]
    cli("report", "compared")
    for page in (Path("compared", "report.html").read_text(encoding="utf-8"), fabric.load("compared")._repr_html_()):
        assert not lacking(Parsed(page).text) and "b" not in Parsed(page).tags


def test_inspect_and_its_drawing():
    assert ALL_SHOWN in cli("inspect", f"{ALL}.csv", "--draw", "drawing.svg")
    assert lacking(svg_text(Path("drawing.svg").read_bytes()), SHORT | {ALL: ALL_SHOWN}) == [r"a\u202e\n"]  # no host's


def test_the_commands_for_a_policy():
    Path("a b;$(c)").mkdir()
    out = fabricsim("policy", "new", "a b;$(c)/mine").out
    assert shlex.split(out.partition("Next: ")[2]) == ["fabricsim", "policy", "check", "a b;$(c)/mine.py"]
    assert ALL_SHOWN in cli("policy", "check", f"{ALL}.py", "--case", "alone", "--out", "checked")
    assert ALL_SHOWN in cli("tune", "s.toml", "--tag", "$x^$", "--trials", 1, "--seeds", 1)
    assert ALL_SHOWN in cli("bench", f"{ALL}.csv", "-e", 8, "--policy", f"{ALL}.py")
    assert ALL_SHOWN in cli("run", f"{ALL}.txt", status=2)


def test_notices_begin_no_line_and_long_settings_are_whole(result, capsys):
    Observer().announce(f"{ALL}\nError: none")
    assert capsys.readouterr().err == f"{ALL_SHOWN}\n  Error: none\n"
    assert not lacking(Parsed(result._repr_html_()).text, {ALL: ALL_SHOWN})
    keys = {f"policy.{LONG}.gain": 0.5}
    with pytest.raises(SystemExit):
        respond(lambda: Answer(keys, lambda found: toml_to_paste("", found)), False)
    assert tomllib.loads(capsys.readouterr().out) == keys


def test_what_is_to_be_pasted_or_parsed_stays_so():
    keys = {"variants": {"tuned": {f"policy.{name}\xa0\U0001f600.gain": name for name in SHORT}}}
    assert tomllib.loads(rendered(toml_to_paste("", keys))) == keys
    lines = "".join(map(rendered, comment(" ".join([*NAMES, CHINESE * 60, "\x1b" * 60])))).splitlines()
    assert all(line.startswith("#") for line in lines) and not lacking("".join(lines).replace("#   ", ""))


def test_a_letter_gets_a_font_that_has_it_or_else_its_code(caplog):
    lettering._say_that_a_font_lacks.cache_clear()
    rare, unknown = "\N{MATHEMATICAL BOLD SCRIPT CAPITAL A}", "\N{NO-BREAK SPACE}"  # matplotlib's STIX has the first
    ax = Figure().add_subplot()
    lettering.settle([ax.set_title(lettering.literal(rare + unknown))])
    ax.figure.draw_without_rendering()
    assert ax.get_title() == rare + r"\xa0" and not caplog.messages
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lettering, "family_with", lambda letter: None)
        assert [lettering.literal(CHINESE) for _ in range(3)] == [r"\u8a13\u7df4"] * 3
    assert len(caplog.messages) == 1
