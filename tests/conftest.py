import os
import signal
from pathlib import Path

import pytest

import fabric

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of public sample files and peers' results that may lie beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("needs the sample files in ../shared")
    return SHARED


def pytest_configure():
    # A shell starts background jobs with Ctrl-C ignored, and several tests press it.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def _compile_side_by_side():
    """With an empty cache, the second worker would only wait while the first compiles the packet engine."""
    if os.environ.get("PYTEST_XDIST_WORKER") == "gw1":
        for engine in ("flow", "hybrid"):
            fabric.run("ring-allreduce", engine=engine)


@pytest.fixture
def unarranged(monkeypatch):
    """Arranging a figure is most of the time of drawing it."""
    monkeypatch.setattr("matplotlib.layout_engine.ConstrainedLayoutEngine.execute", lambda *_: None)
