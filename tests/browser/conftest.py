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
    """Opens a server's viewer in a new tab, or `elsewhere`, as on another computer.

    No test may leave a console error, or ask another origin.
    """
    contexts, viewers = [], []

    def visit(server, elsewhere=False):
        if elsewhere or not contexts:
            contexts.append(browser.new_context(viewport=LAPTOP))
            contexts[-1].set_default_timeout(45_000)
        viewers.append(Viewer(contexts[-1].new_page(), server))
        return viewers[-1]

    yield visit
    for context in contexts:
        context.close()
    assert [fault for viewer in viewers for fault in viewer.faults] == []
