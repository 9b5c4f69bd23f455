"""What holds for every reader: a file gives the same however it was saved, and damage gives a clear error."""

import gzip
import re

import pytest

from fabric import InputError
from tests.damage import assert_survives_damage
from tests.inputs.readers import OTHERS, SAMPLES, TABLES, links, operations, scenario

WAYS_TO_SAVE = {
    "marked, with CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "old Mac lines in ANSI": lambda text: text.replace("\n", "\r").encode("cp1252"),
    "gzipped": lambda text: gzip.compress(text.encode()),
    "blank lines": lambda text: ("\n" + text.replace("\n", " \n\n").rstrip()).encode(),
    "pasted": lambda text: f"```text\n\u200b{text.replace(' ', chr(0xA0))}```\n".encode(),
}


def cells_changed(text, delimiter, change=str):
    return "\n".join(delimiter.join(map(change, line.split(","))) for line in text.splitlines())


def localised(mark, separator):
    """Writes the number that a cell starts with as another country does."""

    def number(match):
        return f"{int(match[1]):,}".replace(",", separator) + (mark + match[2] if match[2] else "")

    return lambda cell: re.sub(r"^(\d+)(?:\.(\d+))?(?=[a-zA-Z]*$)", number, cell)


WAYS_TO_EXPORT = {
    "tabs": lambda text: cells_changed(text, "\t"),
    "semicolons": lambda text: cells_changed(text, ";"),
    "bars": lambda text: cells_changed(text, " | "),
    "spaced": lambda text: cells_changed(text, ", "),
    "quoted": lambda text: cells_changed(text, ",", '"{}"'.format),
    "empty rows and columns": lambda text: text.replace("\n", ",,\n,,,\n"),
    "titled": lambda text: f"Export of 30 January\n\n{text}",
    "titled in a spreadsheet": lambda text: f"Monthly export,,,\n,,,\n{text}",
    "capitals": lambda text: re.sub(r"(?<![\dA-Za-z])[a-z_]+", lambda word: word[0].upper(), text),
    "decimal commas and tabs": lambda text: cells_changed(text, "\t", localised(",", "")),
    "German": lambda text: cells_changed(text, ";", localised(",", ".")),
    "French": lambda text: cells_changed(text, ";", localised(",", "\u202f")),
    "American": lambda text: cells_changed(text, ",", lambda cell: f'"{localised(".", ",")(cell)}"'),
}
AMBIGUOUS = {("sacct", "German")}  # its only number with a mark is 1.024


@pytest.mark.parametrize("name", SAMPLES)
def test_however_it_was_saved(tmp_path, name):
    text, read, holds = SAMPLES[name]
    for way, save in WAYS_TO_SAVE.items():
        (path := tmp_path / "donn\xe9es 2").write_bytes(save(text))
        assert read(path) == holds, way


@pytest.mark.parametrize("name", TABLES)
def test_however_it_was_exported(tmp_path, name):
    text, read, holds = TABLES[name]
    for way, export in WAYS_TO_EXPORT.items():
        (path := tmp_path / "file").write_bytes(export(text).encode())
        if (name, way) in AMBIGUOUS:
            with pytest.raises(InputError, match=r"line 3: .*could be 1\.024 or 1024"):
                read(path)
        else:
            assert read(path) == holds, way


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("edges", TABLES["edges"].text, "gpu1 leaf 12,5Gbps 1,5 us\ngpu2 leaf 100 GbE 1500ns"),
        ("edges", TABLES["edges"].text, "from to rate_gbps delay_ns\ngpu1 leaf 12.5 1500\ngpu2 leaf 100 1500"),
        ("cabling", "leaf", "Switch #1"),
        ("cabling", "rate_mbps", "Speed (M)"),
        ("cabling", "gpu2,leaf", "gpu2,le\u200baf"),
        ("cabling", "rate_mbps,delay_us", "Speed,Latency\n,,Mbit/sec,microseconds"),
        ("config", "CC_MODE 7", "cc_mode 7"),
        ("config", "CC_MODE 7", "CC_MODE=7"),
        ("config", "0.25", "0,25"),
        ("nccl-tests", ".", ","),
        ("scenario", '"star"', "\u201cstar\u201d"),
        ("scenario", "12.5", "12,5"),
        ("slurm", "SwitchName=leaf1", "Hall 2\nswitchname=leaf1"),
    ],
)
def test_however_it_was_typed(tmp_path, name, old, new):
    text, read, holds = SAMPLES[name]
    (path := tmp_path / "file").write_bytes(text.replace(old, new).encode())
    assert old in text and read(path) == holds


def test_a_format_is_recognised_in_ansi(tmp_path):
    (path := tmp_path / "file").write_bytes("gpu1 leaf 1.5 \xb5s\ngpu2 leaf 1.5 \xb5s\n".encode("cp1252"))
    assert links(path) == (2, [(100, 1500)])


def test_accents_typed_in_two_ways_are_one_name(tmp_path):
    (path := tmp_path / "file").write_bytes("gpu1 r\xe9seau\ngpu2 re\u0301seau\n".encode())
    assert links(path)[0] == 2


@pytest.mark.parametrize(
    ("read", "text", "words"),
    [
        (operations, "rank,op,size (Mb)\n0-1,allreduce,8", "in bits"),
        (operations, "rank;op;duration\n0-1;compute;1,500ms", "could be 1500 or 1.5"),
        (links, "2;1;1\n1\n0;1;1Gbps;1.500ns;0", "could be 1.5 or 1500"),
        (links, "device,peer,RATE (GB/S)\ngpu1,leaf,50", "bits or bytes"),
        (links, "SwitchName=s Nodes=n[1-2000][1-2000]", "over the limit of 1,048,576 names"),
        (links, f"SwitchName=s Nodes={'n' * 300}[1-1000000]", "over the limit of 255 characters"),
        (links, "<graphml>" + "<a>" * 200, "nests over the limit"),
        (links, '<!DOCTYPE graphml [<!ENTITY a "b">]><graphml/>', "declares an XML entity"),
        (links, "3000000 1 2\n2\n0 2 1Gbps 1us 0", "over the limit of 2,097,152"),
        (links, "2000000 1 2\n2\n0 2 1Gbps 1us 0", "2 links cannot join 2,000,000 nodes"),
        (scenario, f"a = {'[' * 150}{']' * 150}", "nests over the limit"),
        (scenario, f"a = {'[' * 5000}", "nests over the limit"),
        (scenario, f"{'a.' * 10**5}a = 1", "nests over the limit"),
        (scenario, f"seed = 0x{'f' * 5000}", "over 64 bits"),
        (scenario, "[network]\nloss_rate = 0,001", "line 2.*decimal point"),
        (scenario, "My scenario\nseed = 1", "line 1.*put # before a title"),
        (scenario, '[topology]\npath = "C:\\data\\cables.csv"', "line 2.*single quotes"),
        (OTHERS["config"].read, OTHERS["config"].text.replace("4.5", "4.5 min"), "line 6.*with no unit"),
        (OTHERS["config"].read, f"{OTHERS['config'].text}FCT_OUTPUT_FILE mix/..", "output.fct_file"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_what_is_ambiguous_or_over_a_limit_says_so(tmp_path, read, text, words):
    (path := tmp_path / "file").write_text(text)
    with pytest.raises(InputError, match=f"file: .*{words}"):
        read(path)


@pytest.mark.parametrize("name", SAMPLES)
def test_damage_gives_a_result_or_an_error_that_names_the_file(tmp_path, name):
    text, read, _ = SAMPLES[name]

    def read_and_check(path):
        try:
            read(path)
        except InputError as error:
            assert str(error).startswith(str(path))

    assert_survives_damage(read_and_check, tmp_path / "file", text.encode(), range(100))
