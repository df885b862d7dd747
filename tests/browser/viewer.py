"""A person at the viewer: mouse and keys only."""

import httpx2
import numpy as np
from playwright.sync_api import expect

from biatrial.volumes.structures import Structure
from biatrial.volumes.volume import Scan
from tests.server.clients import as_label
from tests.server.team import PASSWORD
from tests.shapes import GRID, at, ball
from tests.support import saved

VIEWS = {"Sagittal": 0, "Coronal": 1, "Axial": 2}

# Once a view has drawn: where it shows some pixel indices, and which slice.
ON_SCREEN = """async (view, [i, j]) => {
  await new Promise(requestAnimationFrame);
  const { x, y } = new DOMMatrix(view.dataset.transform).transformPoint({ x: i, y: j });
  const box = view.getBoundingClientRect();
  return [x + box.left, y + box.top, Number(view.dataset.slice)];
}"""


# The colour that a view has drawn at a point of the page.
COLOUR = """(view, [x, y]) => {
  const { left, top } = view.getBoundingClientRect();
  const context = view.querySelector('canvas').getContext('2d');
  return [...context.getImageData(x - left, y - top, 1, 1).data.slice(0, 3)];
}"""


def ball_studies(folder, names, draft=None):
    """Scans of a ball of blood with a bulge, each with a draft. Returns the server's options."""
    blood = np.float32(at(0, 26) | at((26, 0, 0), 8))
    for number, name in enumerate(names):
        saved(draft or ball(), folder / f"drafts/{name}.nii")
        saved(Scan(blood + number, GRID.affine), folder / f"studies/{name}.nii")
    return "--drafts", str(folder / "drafts"), "--ahead", "0"


class Viewer:
    def __init__(self, page, server):
        self.page, self.server, self.faults = page, server, []
        # The client and uvicorn both drop an idle connection after 5 s, and could cross.
        fresh = httpx2.Limits(max_keepalive_connections=0)
        self.http = httpx2.Client(base_url=server.url, timeout=60, limits=fresh)
        self.status = page.locator("#status")
        own = (server.url, "data:", f"blob:{server.url}")
        page.on("console", lambda line: line.type == "error" and self.faults.append(line.text))
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("request", lambda r: r.url.startswith(own) or self.faults.append(r.url))
        page.on("dialog", lambda dialog: dialog.accept())
        page.on("response", self._note)

    def _note(self, response):
        if "/api/open?" in response.url and response.ok:
            self._opened = response

    def open(self, scan, status="Ready."):
        self.page.goto(f"{self.server.url}/ohif/label?scan={scan}")
        self.sees(status)
        return self

    def sees(self, status):
        expect(self.status).to_contain_text(status)

    def sign_in(self, name):
        """For every tab of this browser."""
        form = {"username": name, "password": PASSWORD}
        token = self.page.request.post(f"{self.server.url}/auth/token", form=form).json()
        self.http.headers["Authorization"] = f"Bearer {token['access_token']}"
        return self

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def press(self, name):
        self.button(name).click()

    def keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def forgive(self, *words):
        self.faults[:] = [f for f in self.faults if not any(word in f for word in words)]

    def view(self, name="Axial"):
        return self.page.get_by_role("region", name=name)

    def indices(self, world):
        affine = np.array(self._opened.json()["affine"])
        return np.linalg.solve(affine, [*np.multiply(world, (-1, -1, 1)), 1])[:3]

    def on_screen(self, world, view="Axial"):
        """Where a place in the patient is shown, and how many slices farther on it lies."""
        indices, axis = self.indices(world), VIEWS[view]
        x, y, shown = self.view(view).evaluate(ON_SCREEN, np.delete(indices, axis).tolist())
        return x, y, round(indices[axis]) - shown

    def colour_at(self, world, view="Axial"):
        self.go_to(world, view)
        return np.array(self.view(view).evaluate(COLOUR, self.on_screen(world, view)[:2]))

    def shows(self, world, view="Axial"):
        """The structure whose colour tints a place."""
        if np.ptp(colour := self.colour_at(world, view)) < 20:
            return 0
        return max(Structure, key=lambda each: np.corrcoef(each.colour, colour)[0, 1])

    def go_to(self, world, view="Axial"):
        x, y, slices = self.on_screen(world, view)
        self.page.mouse.move(x, y)
        self.keys(*["ArrowUp" if slices > 0 else "ArrowDown"] * abs(slices))

    def drag(self, *places, view="Axial"):
        self.go_to(places[0], view)
        mouse = self.page.mouse
        mouse.down()
        for place in places[1:]:
            mouse.move(*self.on_screen(place, view)[:2], steps=2)
        mouse.up()

    def is_idle(self):
        expect(self.button("Skip")).to_be_enabled()

    def stored(self, scan, tag="final"):
        return as_label(self.http.get("/datastore/label", params={"label": scan, "tag": tag}))

    def submit(self, scan, revision=1):
        self.press("Submit")
        self.sees(f"Saved as revision {revision}.")
        return self.stored(scan)
