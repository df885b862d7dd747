"""Eight simulated annotators, training, and a server that is killed at random; then 2,000 scans.

python -m benchmarks.team [--minutes 10] [--kills 20]
"""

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
from biatrial.volumes.labels import read_label
from biatrial.workspace.workspace import Workspace

ANNOTATORS = 8
SCAN, LABEL = (REPOSITORY / f"sample-data/{part}/phantom-1.nii.gz" for part in ("images", "labels"))


@dataclass
class Record:
    """What the clients were told."""

    url: str
    ending: threading.Event = field(default_factory=threading.Event)
    statuses: list[int] = field(default_factory=list)
    leased: list[str] = field(default_factory=list)
    acknowledged: list[tuple[str, int, str]] = field(default_factory=list)
    info_seconds: list[float] = field(default_factory=list)

    def ask(
        self, client: httpx2.Client, method: str, path: str, **options: Any
    ) -> httpx2.Response | None:
        """Try until the server answers, or the run ends."""
        while not self.ending.is_set():
            try:
                reply = client.request(method, self.url + path, **options)
            except httpx2.TransportError:
                time.sleep(0.3)
            else:
                self.statuses.append(reply.status_code)
                return reply
        return None

    def annotate(self, name: str) -> None:
        """Take a scan, get its draft, think, submit, and press Train."""
        client = httpx2.Client(timeout=120)
        while sample := self.ask(
            client, "POST", "/activelearning/recommended", json={"client_id": name}
        ):
            self.leased.append(scan := sample.json()["id"])
            self.ask(client, "POST", "/infer/biatrial", params={"image": scan})
            self.ending.wait(random.uniform(5, 25))
            form = {
                "data": {"params": f'{{"client_id": "{name}"}}'},
                "files": {"label": (LABEL.name, LABEL.read_bytes())},
            }
            if reply := self.ask(client, "PUT", "/datastore/label", params={"image": scan}, **form):
                self.acknowledged.append((scan, reply.json()["revision"], name))
            self.ask(client, "POST", "/train/biatrial", json={"minutes": 0.2})

    def watch(self) -> None:
        """Poll as 3D Slicer does, but more often."""
        client = httpx2.Client(timeout=120)
        while reply := self.ask(client, "GET", "/info/"):
            self.info_seconds.append(reply.elapsed.total_seconds())
            time.sleep(0.25)


def studies_of(folder: Path, count: int) -> Path:
    """Many links to one phantom."""
    folder.mkdir()
    for number in range(count):
        (folder / f"scan-{number:04}.nii.gz").symlink_to(SCAN)
    return folder


def stress(folder: Path, minutes: float, kills: int) -> None:
    """Count what was lost."""
    with Server(studies_of(folder / "busy", 500), folder / "log") as server:
        record, began = Record(server.url), time.monotonic()
        people = [
            threading.Thread(target=record.annotate, args=(f"a{n}",)) for n in range(ANNOTATORS)
        ]
        for thread in (threads := [*people, threading.Thread(target=record.watch)]):
            thread.start()
        for moment in sorted(random.uniform(0, 60 * minutes) for _ in range(kills)):
            time.sleep(max(began + moment - time.monotonic(), 0))
            server.kill()
            server.start()
        time.sleep(max(began + 60 * minutes - time.monotonic(), 0))
        record.ending.set()
        for thread in threads:
            thread.join()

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
    print(f"replies: {dict(Counter(record.statuses))}; models: {len(workspace.versions.all())}")
    data.show(
        "/info/, ms: median, 95th percentile",
        np.percentile(record.info_seconds, (50, 95)) * 1000,
        0,
    )


def large(folder: Path) -> None:
    """Times with 2,000 scans, while drafts are made in the background."""
    began = time.monotonic()
    with Server(studies_of(folder / "large", 2000), folder / "log") as server:
        data.show("2,000 scans: start-up, s", time.monotonic() - began, 1)
        client = httpx2.Client(base_url=server.url)
        for method, path in (
            ("POST", "/activelearning/recommended"),
            ("GET", "/api/worklist"),
            ("GET", "/info/"),
        ):
            seconds = [client.request(method, path).elapsed.total_seconds() for _ in range(20)]
            data.show(f"  {path}, s: median, worst", [np.median(seconds), max(seconds)])


def main(minutes: float = 10, kills: int = 20) -> None:
    """Run both."""
    random.seed(0)
    with tempfile.TemporaryDirectory() as folder:
        large(Path(folder))
        stress(Path(folder), minutes, kills)


if __name__ == "__main__":
    typer.run(main)
