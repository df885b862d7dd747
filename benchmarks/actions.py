"""The time of every command, route and viewer action, on a small, the usual and a large scan.

python -m benchmarks.actions
"""

import base64
import json
import shutil
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import httpx2
import numpy as np
from playwright.sync_api import Page

from benchmarks import data
from benchmarks.browsers import LAPTOP, chromium
from benchmarks.servers import BIATRIAL, Server
from biatrial.volumes.files import write_volume
from biatrial.volumes.grid import Grid
from biatrial.volumes.labels import read_label
from biatrial.volumes.resample import resample
from biatrial.volumes.rle import to_rle
from biatrial.volumes.structures import Structure
from biatrial.volumes.volume import LabelMap, Scan

Timings = Iterator[tuple[str, float]]

LISTINGS = (
    "/info/", "/logs/", "/datastore/?output=all", "/datastore/image/info?image=a",
    "/api/worklist", "/api/progress", "/api/models", "/api/training",
)  # fmt: skip
SLOW_LINE = {
    "offline": False,
    "latency": 20,
    "downloadThroughput": 20e6 / 8,
    "uploadThroughput": 20e6 / 8,
}


def timed(action: Callable[[], object], repeats: int = 3) -> float:
    """The median seconds."""
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - began)
    return float(np.median(seconds))


def command(*arguments: object) -> float:
    """Seconds, from a cold process."""
    return timed(
        lambda: subprocess.run([*BIATRIAL, *map(str, arguments)], check=True, capture_output=True),
        1,
    )


def commands(scan: Path, folder: Path) -> Timings:
    """Leaves the scan's draft in `folder`, as a data set."""
    (folder / "images").mkdir(parents=True)
    shutil.copy(scan, folder / "images")
    label = folder / "labels" / scan.name
    yield "segment", command("segment", scan, "--out", label.parent)
    yield "evaluate", command("evaluate", label, label)
    yield "measure", command("measure", scan, label)
    yield (
        "measure --report --meshes",
        command("measure", scan, label, "--report", folder / "r.html", "--meshes", folder / "m"),
    )
    yield "cohort", command("cohort", folder, "--out", folder / "c.csv")
    yield "import", command("import", folder, "--out", folder / "imported")
    yield "finetune --steps 1", command("finetune", folder, "--out", folder / "model", "--steps", 1)
    yield "train --steps 2", command("train", folder, "--out", folder / "new", "--steps", 2)
    yield "phantom --count 1", command("phantom", "--out", folder / "phantoms", "--count", 1)
    yield "doctor", command("doctor", folder / "images")


def team_commands(studies: Path) -> Timings:
    """On a workspace with some corrections in it."""
    yield "models", command("models", studies)
    yield "export", command("export", studies, "--out", studies.with_name("exported"))
    yield "users add", command("users", "add", studies, "someone", "--password", "long enough")
    yield "purge", command("purge", studies, "a", "--yes")


def aimed_tools(draft: LabelMap) -> Iterator[tuple[str, dict[str, object]]]:
    """Requests for the tools that need a certain place, on a draft damaged for them."""
    draft = draft.reoriented("LPS")
    k = round(draft.grid.to_indices(draft.centre())[2])
    edge = np.argwhere(draft.voxels[:, :, k] == Structure.LA_WALL)[-1].tolist()
    draft.voxels[:, :, k][draft.voxels[:, :, k] == Structure.LA_WALL] = 0
    draft.voxels[1, -2, k] = Structure.RA_CAVITY
    label, drawn = (
        base64.b64encode(to_rle(each)).decode()
        for each in (draft, draft.with_voxels(draft.voxels * 0))
    )
    for tool, points in {
        "close": [edge],
        "island": [(1, draft.grid.shape[1] - 2)],
        "cut": [(edge[0] - 9, 0), (edge[0] - 9, draft.grid.shape[1] - 1)],
    }.items():
        places = [(*point, k) for point in points]
        yield tool, {"label": label, "before": label, "drawn": drawn, "points": places}


def routes(server: Server, label: Path) -> Timings:
    """Scans a to e are one scan. Leaves training stopped."""
    client = httpx2.Client(base_url=server.url, timeout=300)

    def once(method: str, path: str, **options: object) -> float:
        return timed(lambda: client.request(method, path, **options).raise_for_status(), 1)

    draft = read_label(label)
    point = np.argwhere(draft.voxels == 2)[draft.counts[2] // 2]
    draft.voxels[point[0] - 6 : point[0] + 6, point[1] - 6 : point[1] + 6, point[2]] = 4
    write_volume(draft, edited := label.with_name("edited.nii.gz"))
    files = {"label": (edited.name, edited.read_bytes())}
    click = {
        "selected_label_name": "LA cavity",
        "foreground": [np.add(point, (10, 10, 0)).tolist()],
    }

    while any(row["state"] == "new" for row in client.get("/api/worklist").json()):
        time.sleep(0.5)
    for path in LISTINGS:
        yield path, once("GET", path)
    yield "next sample", once("POST", "/activelearning/first")
    yield "download the scan", once("GET", "/datastore/image?image=a")
    yield "a draft prepared ahead", once("POST", "/infer/biatrial?image=a")
    yield (
        "  as NRRD, for Slicer",
        once("POST", "/infer/biatrial?image=a", data={"params": '{"result_extension": ".nrrd"}'}),
    )
    upload = {"file": ("scan.nii.gz", (server.studies / "a.nii.gz").read_bytes())}
    yield "a draft of an upload", once("POST", "/infer/biatrial", files=upload)
    yield "start a session", once("PUT", "/session/", files={"files": upload["file"]})
    yield "add a scan that is there", once("PUT", "/datastore/image?image=a", files=upload)
    yield "biatrial_localize", once("POST", "/infer/biatrial_localize?image=a")
    yield "biatrial_refine", once("POST", "/infer/biatrial_refine?image=a", files=files)
    yield (
        "biatrial_click",
        once(
            "POST", "/infer/biatrial_click?image=a", files=files, data={"params": json.dumps(click)}
        ),
    )
    yield "submit", once("PUT", "/datastore/label?image=a", files=files)
    yield "download the label", once("GET", "/datastore/label?label=a&tag=final")
    yield "open a corrected scan", once("POST", "/api/open?scan=a")
    for tool, stroke in aimed_tools(read_label(label)):
        yield f"the tool {tool}", once("PUT", f"/api/tools/{tool}?scan=a", json=stroke)
    yield "report", once("GET", "/api/report?scan=a")
    yield "thumbnail", once("GET", "/api/thumbnail?scan=b")
    yield "Train", once("POST", "/train/biatrial")
    while not client.get("/train/").json()["percent"]:
        time.sleep(0.5)
    yield "a draft prepared ahead, while training", once("POST", "/infer/biatrial?image=c")
    yield "Stop", once("DELETE", "/train/")
    client.post("/api/set-aside?scan=a&reason=done")


def viewer(page: Page, server: Server) -> Timings:
    """Each from the person's input until the editor takes the next."""

    def until(status: str, action: Callable[[], object]) -> float:
        def act() -> None:
            action()
            done = "text => document.querySelector('#status')?.innerText.includes(text)"
            page.wait_for_function(done, arg=status, timeout=30_000)

        return timed(act, 1)

    def key(name: str) -> Callable[[], None]:
        return lambda: page.keyboard.press(name)

    def stroke(x: int) -> Callable[[], None]:
        return lambda: page.mouse.click(x, 380)

    def next_slice() -> None:
        page.keyboard.press("ArrowUp")
        page.evaluate(
            "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"
        )

    def worklist() -> None:
        page.goto(server.url)
        page.locator("tbody tr").first.wait_for()

    yield "viewer: the worklist", timed(worklist, 1)
    yield (
        "viewer: the first scan, with OHIF's start",
        until("Ready.", page.get_by_role("button", name="Open next scan").click),
    )
    page.wait_for_timeout(3000)
    page.get_by_role("region", name="Axial").hover()
    page.keyboard.type("m4]]]]]")
    yield "viewer: a stroke, followed and kept", until("Edits are kept", stroke(520))
    yield "viewer: refine", until("Edits are kept", key("f"))
    page.keyboard.type("3g")
    yield "viewer: push", until("Edits are kept", stroke(720))
    yield "viewer: undo", until("Edits are kept", key("Control+z"))
    page.keyboard.type("4b")
    yield "viewer: the next slice", timed(next_slice)
    until("Edits are kept", stroke(520))
    interpolate = page.get_by_role("button", name="Interpolate").click
    yield "viewer: interpolate", until("Edits are kept", interpolate)
    yield "viewer: Submit, until saved", until("Saved as", key("Control+s"))
    yield "viewer: next, until editable", until("Ready.", key("n"))
    page.wait_for_timeout(3000)
    page.context.new_cdp_session(page).send("Network.emulateNetworkConditions", SLOW_LINE)
    yield "  on a 20 Mbit/s line", until("Ready.", key("n"))


def time_all(folder: Path) -> None:
    """Print a line for each action, with a column for each size."""
    whole = data.whole_scan()
    large = Grid.centred((512, 512, 200), (0.78, 0.78, 0.55), whole.grid.corners.mean(0))
    scans: list[Scan] = [data.pairs("biatrial/test")[0][0], whole, resample(whole, large)]
    rows = defaultdict(list)
    for number, scan in enumerate(scans):
        home = folder / f"size-{number}"
        write_volume(
            scan.with_voxels(scan.voxels.astype(np.int16)), file := home / "studies/a.nii.gz"
        )
        for name in "bcde":
            shutil.copy(file, file.with_name(f"{name}.nii.gz"))
        timings = list(commands(file, home / "commands"))
        with chromium() as browser, ExitStack() as running:
            server = Server(file.parent, home / "log")
            timings.append(
                ("serve, until it answers", timed(partial(running.enter_context, server), 1))
            )
            timings += routes(server, home / "commands/labels/a.nii.gz")
            timings += viewer(browser.new_page(viewport=LAPTOP), server)
        for action, seconds in [*timings, *team_commands(file.parent)]:
            rows[action].append(seconds)
    print("Seconds, for", " / ".join(" x ".join(map(str, scan.grid.shape)) for scan in scans))
    for action, seconds in rows.items():
        data.show(action, seconds, 2)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        time_all(Path(temporary))
