import signal
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of real data sets beside the checkout; tests that need it skip without it."""
    if not (SHARED / "data").is_dir():
        pytest.skip("needs the data sets in ../shared")
    return SHARED


@pytest.fixture(scope="session", autouse=True)
def _ctrl_c_acts():
    """A shell's background jobs ignore it, and some tests send it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
