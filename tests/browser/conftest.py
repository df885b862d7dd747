import pytest
from playwright.sync_api import expect

from benchmarks.browsers import LAPTOP, chromium, find_chromium
from benchmarks.servers import Server
from tests.browser.viewer import Viewer

expect.set_options(timeout=45_000)


@pytest.fixture(scope="package")
def browser():
    if not find_chromium():
        pytest.skip("Chromium is not installed")
    with chromium() as running:
        yield running


@pytest.fixture
def server(studies, tmp_path):
    with Server(studies, tmp_path / "log", ("--ahead", "0")) as running:
        yield running


@pytest.fixture
def visit(browser):
    """Opens a server's viewer. No test may leave a console error, or ask another origin."""
    context = browser.new_context(viewport=LAPTOP)
    context.set_default_timeout(45_000)
    viewers = []

    def visit(server):
        viewers.append(Viewer(context.new_page(), server))
        return viewers[-1]

    yield visit
    context.close()
    assert [fault for viewer in viewers for fault in viewer.faults] == []
