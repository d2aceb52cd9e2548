"""Fixtures that the whole suite shares."""

import os
import zlib
from pathlib import Path

import pytest

# Tests compile afresh, since many change the compiler's thresholds, which are in no key. Those of
# the cache bring a folder of their own.
os.environ["PULLBACK_CACHE_DIR"] = ""


def pytest_addoption(parser):
    parser.addoption("--one-in", type=int, default=1, help="run a fixed share of all the cases")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Of the cases marked `one_in(n)`, all but a fixed share are `long`."""
    for item in items:
        own = item.get_closest_marker("one_in")
        share = (own.args[0] if own else 1) * config.getoption("one_in")
        if zlib.crc32(item.name.encode()) % share:
            item.add_marker("long")


@pytest.fixture(scope="session")
def repo_root():
    """The top folder of the checkout."""
    return Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def shared_data(repo_root):
    """The folder of full data sets, which lies beside the checkout since it is too big for it."""
    folder = repo_root.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(f"there are no data sets in {folder}")
    return folder
