import signal
from pathlib import Path

import pytest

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
