"""A person at the viewer: mouse and keys only."""

import httpx2
import numpy as np
from playwright.sync_api import expect

from tests.server.clients import as_label

# Where Cornerstone, which draws the image, shows a place in the patient; and which slice it shows.
ON_SCREEN = """world => {
  const view = services.cornerstoneViewportService.getCornerstoneViewport('default');
  const [x, y] = view.worldToCanvas(world), box = view.element.getBoundingClientRect();
  const { focalPoint, viewPlaneNormal } = view.getCamera();
  const depth = world.reduce((sum, mm, n) => sum + (mm - focalPoint[n]) * viewPlaneNormal[n], 0);
  return [x + box.left, y + box.top, depth * Math.sign(viewPlaneNormal[2])];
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

    def on_screen(self, world):
        return self.page.evaluate(ON_SCREEN, (np.array(world) * (-1, -1, 1)).tolist())

    def go_to(self, world):
        for _ in range(200):
            if abs(depth := self.on_screen(world)[2]) < 0.2:
                return
            self.keys("ArrowUp" if depth > 0 else "ArrowDown")
            self.page.wait_for_function(f"w => ({ON_SCREEN})(w)[2] !== {depth!r}",
                                        arg=(np.array(world) * (-1, -1, 1)).tolist())  # fmt: skip
        raise AssertionError(f"No slice holds {world}")

    def drag(self, *places):
        self.go_to(places[0])
        mouse = self.page.mouse
        mouse.move(*self.on_screen(places[0])[:2])
        mouse.down()
        for place in places[1:]:
            mouse.move(*self.on_screen(place)[:2], steps=2)
        mouse.up()

    def stored(self, scan, tag="final"):
        return as_label(self.http.get("/datastore/label", params={"label": scan, "tag": tag}))

    def submit(self, scan, revision=1):
        self.press("Submit")
        self.sees(f"Saved as revision {revision}.")
        return self.stored(scan)
