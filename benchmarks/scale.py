"""How the store's work grows from 300 labelled scans to 3,000. Ten times as long is linear.

python -m benchmarks.scale
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from fastapi.testclient import TestClient

import biatrial
from benchmarks import data
from biatrial.annotation.loop import Loop
from biatrial.annotation.measuring import Inclusion, cohort_of
from biatrial.annotation.settings import Settings
from biatrial.measurement.thresholds import Thresholds
from biatrial.server.application import create_app
from biatrial.tables import as_csv
from biatrial.volumes.files import write_volume
from biatrial.volumes.volume import LabelMap, Volume
from biatrial.workspace.revisions import Provenance

SIZES = (300, 3000)


def labelled_studies(folder: Path, count: int) -> Loop:
    """Tiny scans, each with a row in the table and all but ten with a revision."""
    rng, affine = np.random.default_rng(0), np.diag([2.0, 2, 2, 1])
    for number in range(count):
        write_volume(
            Volume(rng.integers(0, 99, (4, 4, 4), np.uint8), affine), folder / f"{number}.nii"
        )
    rows = [f"{number},p{number // 2},site {number % 3}\n" for number in range(count)]
    (folder / "scans.csv").write_text("".join(["id,patient,site\n", *rows]))
    loop = Loop(folder, Settings(ahead=0, device="cpu"))
    label = LabelMap(np.full((4, 4, 4), 4, np.uint8), affine)
    with loop.workspace.database.transaction():
        for number in range(10, count):
            scan = loop.studies.get(str(number))
            loop.workspace.revisions.add(scan, label, Provenance("simulated"))
            loop.mirroring.synchronise(scan)
    return loop


def seconds(action: Callable[[], object]) -> float:
    """The least processor time of three tries."""
    tries = []
    for _ in range(3):
        began = time.process_time()
        action()
        tries.append(time.process_time() - began)
    return min(tries)


def timed(loop: Loop) -> dict[str, float]:
    """Each action's time."""
    client = TestClient(create_app(loop, public=False), "http://localhost")
    pages = ("/api/worklist", "/api/progress", "/api/models", "/info/", "/datastore/label?label=20")
    actions = {path: partial(client.get, path) for path in pages} | {
        "listing the folder": loop.workspace.scans.refresh,
        "opening a scan": partial(client.post, "/api/open?scan=20"),
        "the next scan": partial(client.post, "/activelearning/recommended"),
        "looking for background work": loop.prefetcher.step,
        "planning a run": partial(loop.training.plan, 0),
    }
    return {title: seconds(action) for title, action in actions.items()}


def table_again(folder: Path, count: int = 2000) -> None:
    """The processor time of `biatrial cohort` once one label of a whole scan has changed.

    The other scans are tiny, so each is given the whole scan's stored numbers, for a full row.
    """
    loop, simulated = labelled_studies(folder, count), Provenance("simulated")
    shutil.copy(data.real("full-scan/lge.nii.gz"), folder)
    scan, label = loop.studies.get("lge"), data.drafting(None)(data.whole_scan())
    loop.workspace.revisions.add(scan, label, simulated)
    biatrial.cohort(folder)
    (numbers,) = loop.workspace.scans.folder(scan.key).glob("measures-*.json")
    for other in set(loop.workspace.home.rglob("measures-*.json")) - {numbers}:
        shutil.copy(numbers, other)
    label.voxels[..., label.box[2].start] = 0
    loop.workspace.revisions.add(scan, label, simulated)
    command = [sys.executable, "-m", "biatrial", "cohort", folder, "--out"]
    for title, name in (("after one label changes", "a"), ("with no change", "b")):
        began = sum(os.times()[2:4])
        subprocess.run([*command, folder / f".{name}.csv"], check=True, capture_output=True)
        data.show(f"the table of {count} scans, {title}", sum(os.times()[2:4]) - began, 1)
    loop.workspace.revisions.add(scan, label.with_voxels(np.roll(label.voxels, 1, 0)), simulated)
    began = sum(os.times()[:4])
    as_csv(list(cohort_of(loop, Thresholds(), Inclusion())))
    data.show("the same in a running server, after one changes", sum(os.times()[:4]) - began, 1)


def main() -> None:
    """Print the seconds at each size and their ratio, then those of a study's table."""
    results = []
    for count in SIZES:
        folder = Path(tempfile.mkdtemp())
        results.append(timed(labelled_studies(folder, count)))
        shutil.rmtree(folder)
    for title in results[0]:
        small, large = (result[title] for result in results)
        data.show(title, [small, large, large / small])
    with tempfile.TemporaryDirectory() as studies:
        table_again(Path(studies))


if __name__ == "__main__":
    main()
