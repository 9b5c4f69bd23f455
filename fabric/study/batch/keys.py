"""The name under which a run is stored: a hash of everything that shapes its result."""

import hashlib
from functools import cache

import numpy as np

from fabric.scenario.scenario import Scenario
from fabric.study.batch.inputs import Inputs
from fabric.study.batch.paths import PACKAGE, bundled_files


@cache
def own_version() -> str:
    """A hash of fabricsim's code and bundled files. A release number would miss an edit in a checkout."""
    sources = {path.relative_to(PACKAGE).as_posix(): path for path in PACKAGE.rglob("*.py")}
    # A wheel has the scenario scripts inside the package, and a checkout does not.
    files = {name: path for name, path in sources.items() if not name.startswith("scenarios/")} | bundled_files()
    digest = hashlib.sha256()
    for name, path in sorted(files.items()):
        digest.update(name.encode() + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def setup_key(scenario: Scenario, inputs: Inputs) -> str:
    """All but the seed. A key that is given can act differently from the same value by default, so both count."""
    import numba

    keys = [scenario.model_dump(exclude={"seed", "variants", "flows"}, exclude_unset=given) for given in (False, True)]
    versions = own_version(), np.__version__, numba.__version__
    digest = hashlib.sha256(ascii((keys, scenario._notes, inputs, versions)).encode())
    for flow in scenario.flows:  # there may be a million
        digest.update(ascii(tuple(vars(flow).values())).encode())
    return digest.hexdigest()


def run_key(setup: str, seed: int) -> str:
    return hashlib.sha256(f"{setup} {seed}".encode()).hexdigest()[:32]
