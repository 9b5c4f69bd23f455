"""docs/keys.md is the schema's, and what a scenario of version 1 relies on stays as it is."""

import hashlib
import json
import re
import tomllib

import pytest

from docs import generate_keys
from fabric.policy.definition import load_policy
from fabric.policy.parameters import resolve_params
from fabric.scenario.models import bundled_models
from fabric.scenario.overrides import flattened
from fabric.scenario.section import Section
from fabric.scenario.servers import GPUS, SERVERS
from fabric.scenario.topologies import bundled_presets

PAGE = generate_keys.PAGE.read_text(encoding="utf-8")


class Bare(Section):
    count: int


def test_the_page_is_up_to_date():
    assert generate_keys.page() == PAGE, "run: python -m docs.generate_keys"


def test_a_key_needs_a_description_and_limits():
    with pytest.raises(LookupError, match=r"Bare\.count has no description"):
        generate_keys.meaning_of(Bare, "count")
    with pytest.raises(LookupError, match="has no limits"):
        generate_keys.words_for(generate_keys.types_of(Bare)["count"])


def test_the_pages_own_links_lead_to_headings():
    headings = re.findall(r"^#+ (.*)", PAGE, re.MULTILINE)
    anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
    assert set(re.findall(r"\]\(#(.*?)\)", PAGE)) <= set(anchors) and len(set(anchors)) == len(anchors)


def test_a_policy_takes_its_listed_defaults_as_they_are_written():
    sections = re.findall(r"### `\[policy\.(\w+)\]`(.*?)(?=###|\Z)", PAGE, re.DOTALL)
    assert {"dcqcn", "timely"} < {name for name, _ in sections}
    for name, text in sections:
        rows = re.findall(r"^\| `(\w+)` \| [^|]* \| `(.*?)` \|", text, re.MULTILINE)
        keys, policy = tomllib.loads("\n".join(f"{key} = {default}" for key, default in rows)), load_policy(name)
        params, defaults = resolve_params(policy, keys), policy.records["Params"]
        assert keys
        for field in defaults.dtype.names:
            assert params[field].ravel().tolist() == pytest.approx(defaults[field].ravel().tolist(), rel=1e-5)


def test_bundled_names_keep_their_meaning():
    """A scenario that names one of these must give the same run in every release. New figures need a new name."""

    def read(path):
        return tomllib.loads(path.read_text(encoding="utf-8"))

    meanings = {name: read(path) for name, path in bundled_models().items()} | SERVERS | GPUS
    for name, path in bundled_presets().items():
        entries = [*read(path)["published"], *read(path)["assumed"]]
        meanings[name] = {
            f"{entry.get('under')} {key}": value for entry in entries for key, value in flattened(entry) if "." in key
        }
    digests = {
        name: hashlib.sha256(json.dumps(keys, sort_keys=True).encode()).hexdigest()[:6]
        for name, keys in meanings.items()
    }
    released = {
        "dlrm": "305c2e",
        "fugaku-llm-13b": "c87b08",
        "gpt3-175b": "99d71c",
        "llama3-70b": "ce1f08",
        "mixtral-8x7b": "9384c6",
        "resnet-50": "71c446",
        "dgx-a100": "e22350",
        "dgx-h100": "800a6a",
        "dgx-h200": "800a6a",
        "dgx-b200": "03f338",
        "v100": "f96b3c",
        "a100": "733d1d",
        "h100": "59e55d",
        "b200": "a6cd25",
        "ai-factory": "0e1002",
        "dgx-half-pod": "3fad04",
        "fugaku": "07db92",
        "juwels-booster": "e49fc4",
        "juwels": "9acefd",
        "nec": "753ad1",
    }
    assert {name: digests.get(name) for name in released} == released
