"""docs/reference/keys.md is the schema's, and what a scenario of version 1 relies on stays as it is."""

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
    """A scenario that names one of these keeps its meaning. A correction needs an entry in CHANGELOG.md."""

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
        "dlrm": "925db1",
        "fugaku-llm-13b": "1c9578",
        "gpt3-175b": "c8c3a3",
        "llama3-70b": "a72eb8",
        "mixtral-8x7b": "e95a8d",
        "resnet-50": "1ca8d2",
        "dgx-a100": "b9f907",
        "dgx-h100": "e845db",
        "dgx-h200": "6ed164",
        "dgx-b200": "894f35",
        "v100": "f96b3c",
        "a100": "733d1d",
        "h100": "59e55d",
        "b200": "a6cd25",
        "ai-factory": "0e1002",
        "dgx-half-pod": "3fad04",
        "fugaku": "07db92",
        "juwels-booster": "626c04",
        "juwels": "9acefd",
        "nec": "3f55da",
    }
    assert {name: digests.get(name) for name in released} == released
