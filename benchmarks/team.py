"""Eight simulated annotators, a reviewer, training, and a server that is killed at random.

Half of them send what 3D Slicer does and half what the editor does, and one of those also reads
scans a second time.

python -m benchmarks.team [--minutes 10] [--kills 20]
"""

import base64
import random
import tempfile
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import httpx2
import numpy as np
import typer

from benchmarks import data
from benchmarks.servers import REPOSITORY, Server
from biatrial.annotation.rereading import ask_for, pairs_in
from biatrial.segmentation.model import STARTER
from biatrial.volumes.files import read_scan, write_volume
from biatrial.volumes.labels import read_label
from biatrial.volumes.rle import to_rle
from biatrial.workspace.users import Role
from biatrial.workspace.workspace import Workspace

IN_SLICER, IN_EDITOR = (["a", "b", "c", "d"], ["e", "f", "g", "second"])
SITES, SCANS = 5, 400
PASSWORD = "a simulated person's"
SCAN, LABEL = (REPOSITORY / f"sample-data/{part}/phantom-1.nii.gz" for part in ("images", "labels"))


@dataclass
class Record:
    """What the clients were told."""

    server: Server
    tokens: dict[str, str]
    ending: threading.Event = field(default_factory=threading.Event)
    statuses: list[int] = field(default_factory=list)
    leased: list[str] = field(default_factory=list)
    acknowledged: list[tuple[str, int, str]] = field(default_factory=list)
    to_read_again: list[str] = field(default_factory=list)
    read_again: set[str] = field(default_factory=set)
    approved: set[str] = field(default_factory=set)
    info_seconds: list[float] = field(default_factory=list)

    def ask(self, name: str, method: str, path: str, **options: Any) -> httpx2.Response:
        """Try until the server answers. When the run ends, so does the thread."""
        headers = {"Authorization": f"Bearer {self.tokens[name]}"}
        while not self.ending.is_set():
            try:
                reply = httpx2.request(
                    method, self.server.url + path, headers=headers, timeout=120, **options
                )
            except httpx2.TransportError:
                time.sleep(0.3)
            else:
                self.statuses.append(reply.status_code)
                return reply
        raise SystemExit

    def in_slicer(self, name: str) -> None:
        """Take a scan, get its draft, think, submit, and press Train."""
        form = {"data": {"params": "{}"}, "files": {"label": (LABEL.name, LABEL.read_bytes())}}
        while scan := self.ask(name, "POST", "/activelearning/recommended").json()["id"]:
            self.leased.append(scan)
            self.ask(name, "POST", "/infer/biatrial", params={"image": scan})
            self.ending.wait(random.uniform(5, 25))
            reply = self.ask(name, "PUT", "/datastore/label", params={"image": scan}, **form)
            self.acknowledged.append((scan, reply.json()["revision"], name))
            self.ask(name, "POST", "/train/biatrial", json={"minutes": 0.2})

    def in_editor(self, name: str) -> None:
        """Open the next scan, let the walls follow an edit, autosave, think, and submit."""
        label = base64.b64encode(to_rle(read_label(LABEL).reoriented("LPS"))).decode()
        own = self.to_read_again if name == "second" else []
        while scan := own.pop() if own else self.ask(name, "POST", "/api/next").json()["id"]:
            opened = self.ask(name, "POST", "/api/open", params={"scan": scan}).json()
            given, checkout = opened["given"], {"checkout": opened["checkout"]}
            stroke = {"label": label, "before": given["label"], "drawn": given["painted"]}
            self.ask(name, "PUT", "/api/tools/follow", params={"scan": scan}, json=stroke)
            edits = given | {"label": label, "minutes": 1}
            self.ask(name, "PUT", "/api/autosave", params=checkout, json=edits | {"sequence": 1})
            self.ending.wait(random.uniform(5, 25))
            edits["sequence"] = 2
            saved = self.ask(name, "PUT", "/api/label", params=checkout, json=edits).json()
            if opened["is_blind"]:
                self.read_again.add(scan)
            else:
                self.leased.append(scan)
                self.acknowledged.append((scan, saved["revision"], name))

    def review(self, name: str) -> None:
        """Look at a label and approve it, and have some more read again."""
        while not self.ending.wait(10):
            self.ask(name, "GET", "/api/review/queue")
            for scan, revision, _ in self.acknowledged[-1:]:
                asked = ask_for(Workspace(self.server.studies), "second", 0.1, 0, True, False, 0)
                self.to_read_again += [each.id for each in asked]
                self.ask(name, "GET", "/api/review", params={"scan": scan})
                given = {"revision": revision, "decision": "approved"}
                reply = self.ask(name, "POST", "/api/review", params={"scan": scan}, json=given)
                self.approved |= {scan} if reply.is_success else set()

    def watch(self, name: str) -> None:
        """Poll as 3D Slicer does, but more often."""
        while not self.ending.wait(0.25):
            self.info_seconds.append(self.ask(name, "GET", "/info/").elapsed.total_seconds())


def set_up(studies: Path) -> dict[str, str]:
    """Sites that each have a model of their own, and their people. Returns each one's token."""
    scan = read_scan(SCAN)
    for number in range(SCANS):
        other = scan.with_voxels(np.int16(scan.voxels + number))
        write_volume(other, studies / f"site-{number % SITES}/{number}.nii.gz")
    workspace, tokens = Workspace(studies), {}
    workspace.versions.begin()
    for site in range(1, SITES):
        workspace.versions.serve(workspace.versions.add(STARTER), [f"site-{site}"])
    for name in ("reviewer", *IN_SLICER, *IN_EDITOR):
        workspace.users.add(name, PASSWORD, Role.ADMIN)
        tokens[name] = workspace.users.log_in(name, PASSWORD)
    return tokens


def peak_gb(server: Server) -> float:
    """Of the server's own process, on Linux."""
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e9


def stress(folder: Path, minutes: float, kills: int) -> None:
    """Count what was lost."""
    tokens, peaks = set_up(folder / "studies"), []
    with Server(folder / "studies", folder / "log") as server:
        record, began = Record(server, tokens), time.monotonic()
        roles = [(record.in_slicer, name) for name in IN_SLICER]
        roles += [(record.in_editor, name) for name in IN_EDITOR]
        roles += [(record.review, "reviewer"), (record.watch, "reviewer")]
        for thread in (threads := [threading.Thread(target=r, args=(n,)) for r, n in roles]):
            thread.start()
        for moment in sorted(random.uniform(0, 60 * minutes) for _ in range(kills)):
            time.sleep(max(began + moment - time.monotonic(), 0))
            peaks.append(peak_gb(server))
            server.kill()
            server.start()
        time.sleep(max(began + 60 * minutes - time.monotonic(), 0))
        record.ending.set()
        for thread in threads:
            thread.join()
        peaks.append(peak_gb(server))

    workspace, expected, lost = Workspace(server.studies), read_label(LABEL).digest(), 0
    for name, number, author in record.acknowledged:
        scan = workspace.scans.verified(name)
        stored = [r for r in workspace.revisions.of(scan) if r.number == number]
        is_theirs = bool(stored) and stored[0].author == author
        lost += not is_theirs or workspace.revisions.read(scan, stored[0]).digest() != expected
    twice = sum(count > 1 for count in Counter(record.leased).values())
    print(
        f"{len(record.acknowledged)} labels acknowledged, {lost} lost; {twice} scans leased twice"
    )
    kept = {scan.id for scan, _, _ in pairs_in(workspace)}
    print(f"{len(record.read_again)} second readings, {len(record.read_again - kept)} lost")
    locked = {workspace.scans.by_key(key).id for key in workspace.reviews.standing()}
    print(f"{len(record.approved)} approvals, {len(record.approved - locked)} lost")
    print(f"replies: {dict(Counter(record.statuses))}; models: {len(workspace.versions.all())}")
    data.show(
        "/info/, ms: median, 95th percentile",
        np.percentile(record.info_seconds, (50, 95)) * 1000,
        0,
    )
    data.show("The server's peak memory, GB", max(peaks), 1, "3")


def main(minutes: float = 10, kills: int = 20) -> None:
    """Run it."""
    random.seed(0)
    with tempfile.TemporaryDirectory() as folder:
        stress(Path(folder), minutes, kills)


if __name__ == "__main__":
    typer.run(main)
