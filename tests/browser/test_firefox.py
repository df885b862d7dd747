"""A short pass in a second browser, which Playwright cannot drive. geckodriver speaks WebDriver."""

import shutil
import subprocess

import httpx2
import numpy as np
import pytest

from benchmarks.browsers import LAPTOP
from benchmarks.servers import Server, free_port
from tests.browser.viewer import ON_SCREEN, ball_studies
from tests.server.clients import as_label
from tests.shapes import GRID, WORLD, at, ball
from tests.support import eventually


class Firefox:
    def __init__(self, port):
        self.http = httpx2.Client(
            base_url=f"http://127.0.0.1:{port}/session",
            timeout=120,
            transport=httpx2.HTTPTransport(retries=8),
        )
        options = {"moz:firefoxOptions": {"args": ["-headless"]}}
        address = str(self.http.base_url).rstrip("/")
        session = self.send(address, capabilities={"alwaysMatch": options})["sessionId"]
        self.http.base_url = self.address = f"{address}/{session}"
        self.send("window/rect", **LAPTOP)

    def send(self, command, **parameters):
        reply = self.http.post(command, json=parameters)
        assert reply.is_success, reply.text
        return reply.json()["value"]

    def value_of(self, expression):
        return self.send("execute/sync", script=f"return {expression}", args=[])

    def sees(self, status):
        eventually(lambda: status in self.value_of("document.body.innerText"))

    def types(self, keys):
        presses = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        self.send("actions", actions=[{"type": "key", "id": "keys", "actions": presses}])

    def clicks(self, x, y):
        steps = [{"type": "pointerMove", "x": round(x), "y": round(y)}]
        steps += [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        self.send("actions", actions=[{"type": "pointer", "id": "mouse", "actions": steps}])


@pytest.fixture
def firefox():
    if not (shutil.which("firefox") and shutil.which("geckodriver")):
        pytest.skip("Firefox or geckodriver is not installed")
    port = free_port()
    with subprocess.Popen(["geckodriver", "--port", str(port), "--log", "fatal"]) as driver:
        try:
            yield (browser := Firefox(port))
            browser.http.delete(browser.address)
        finally:
            driver.terminate()


def test_a_stroke_survives_a_reload_and_is_stored_voxel_for_voxel(firefox, tmp_path):
    place = (8, -6, 0)
    with Server(tmp_path / "studies", tmp_path / "log", ball_studies(tmp_path, ["ball"])) as server:
        firefox.send("url", url=f"{server.url}/ohif/label?scan=ball")
        firefox.sees("Ready.")
        eventually(lambda: firefox.value_of("!!document.querySelector('[aria-busy=false]')"))
        firefox.types("1m")  # 2.5 mm across: the pixel under the pointer, and the four beside it
        axial, indices = "document.querySelector('[aria-label=Axial]')", GRID.to_indices(place)
        firefox.clicks(*firefox.value_of(f"({ON_SCREEN})({axial}, {indices[:2].tolist()})")[:2])
        firefox.sees("Edits are kept")
        firefox.send("refresh")
        firefox.sees("Edits are kept")
        submit = firefox.send("element", using="xpath", value="//button[.='Submit']")
        firefox.send(f"element/{submit.popitem()[1]}/click")
        firefox.sees("Saved as revision 1.")
        stored = as_label(httpx2.get(f"{server.url}/datastore/label?label=ball&tag=final"))
    assert np.array_equal(stored.voxels != ball().voxels, at(place, 1.25) & (WORLD[..., 2] == 0))
