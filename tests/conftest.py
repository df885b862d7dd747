import contextlib
import os
import shutil
from functools import partial
from pathlib import Path

import bcrypt
import pytest
import torch
from hypothesis import settings

from tests.server.clients import Site
from tests.server.team import small_studies
from tests.support import SAMPLES

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Fail any skipped test but the GPU's.")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("there is no GPU")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.option.no_skips and not item.get_closest_marker("gpu"):
        report.outcome, report.longrepr = "failed", f"It may not be skipped: {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("BIATRIAL_REAL_DATA", "/nowhere"))
    if not folder.is_dir():
        pytest.skip("BIATRIAL_REAL_DATA does not name the folder of real scans")
    return folder


@pytest.fixture
def studies(tmp_path):
    """The sample scans: phantom-0, -2 and -4 from site-a, and -1, -3 and -5 from site-b."""
    return Path(shutil.copytree(SAMPLES / "images", tmp_path / "studies"))


@pytest.fixture
def open_site():
    """Opens a studies folder in this process, behind the real routes and guard."""
    with contextlib.ExitStack() as opened:
        yield lambda studies, **settings: opened.enter_context(Site(studies, settings))


@pytest.fixture
def site(open_site, studies):
    return open_site(studies)


@pytest.fixture
def small(open_site, tmp_path):
    """Three small scans, a to c, and two tiny models."""
    return open_site(small_studies(tmp_path / "small"))


@pytest.fixture(autouse=True)
def cheap_password_hashes(monkeypatch):
    monkeypatch.setattr("bcrypt.gensalt", partial(bcrypt.gensalt, 4))
