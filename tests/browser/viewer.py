"""A person at the viewer: mouse and keys only."""

import httpx2
import numpy as np
from playwright.sync_api import expect

from tests.server.clients import as_label

VIEWS = {"Sagittal": 0, "Coronal": 1, "Axial": 2}

# Once a view has drawn: where it shows some pixel indices, and which slice.
ON_SCREEN = """async (view, [i, j]) => {
  await new Promise(requestAnimationFrame);
  const { x, y } = new DOMMatrix(view.dataset.transform).transformPoint({ x: i, y: j });
  const box = view.getBoundingClientRect();
  return [x + box.left, y + box.top, Number(view.dataset.slice)];
}"""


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
        if "/api/open" in response.url and response.ok:
            self._opened = response

    def open(self, scan, status="Ready."):
        self.page.goto(f"{self.server.url}/ohif/label?scan={scan}")
        self.sees(status)
        return self

    def sees(self, status):
        expect(self.status).to_contain_text(status)

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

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
        expect(self.page.get_by_role("button", name="Skip")).to_be_enabled()

    def stored(self, scan, tag="final"):
        return as_label(self.http.get("/datastore/label", params={"label": scan, "tag": tag}))

    def submit(self, scan, revision=1):
        self.press("Submit")
        self.sees(f"Saved as revision {revision}.")
        return self.stored(scan)
