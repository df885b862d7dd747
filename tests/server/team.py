"""A small team's folder, with tiny models, and a person at the viewer who needs no browser."""

import base64
import tarfile
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from biatrial.volumes.files import read_scan
from biatrial.volumes.labels import read_label
from biatrial.volumes.rle import from_rle, to_rle
from biatrial.workspace.workspace import Workspace
from tests.support import saved

FORMAT_1 = Path(__file__).parents[1] / "formats/workspace-1.tar.xz"
PASSWORD = "a long enough phrase"


def released(folder):
    """A studies folder as release 0.1 left it, with the labels that were drawn in `expected`."""
    with tarfile.open(FORMAT_1) as archive:
        archive.extractall(folder, filter="data")
    return folder / "studies"


@cache
def _unpacked():
    keeper = TemporaryDirectory()
    return keeper, released(Path(keeper.name))


def small_scan(number=0):
    """Each number gives other voxels, with the same atria."""
    scan = read_scan(_unpacked()[1] / "twice.nii.gz")
    return scan.with_voxels(np.uint8(scan.voxels + number))


@cache
def small_label():
    return read_label(_unpacked()[1].with_name("expected") / "twice.nii.gz")


def small_studies(folder, names="abc", table=None):
    """Two model versions, of which the first is served."""
    for number, name in enumerate(names, start=10):
        saved(small_scan(number), folder / f"{name}.nii")
    if table:
        (folder / "scans.csv").write_text(table)
    versions = Workspace(folder).versions
    for number in (1, 2):
        versions.add(_unpacked()[1] / f".biatrial/models/{number}")
    versions.serve(1)
    return folder


def token_for(site, name, role="annotator"):
    users = site.loop.workspace.users
    if name not in [user.name for user in users.all()]:
        users.add(name, PASSWORD, role if users.all() else "admin")
    return {"Authorization": f"Bearer {users.log_in(name, PASSWORD)}"}


class Tab:
    """One tab of the editor, sending what the page sends."""

    def __init__(self, site, scan, headers=None):
        self.site, self.scan, self.headers, self.checkout = site, scan, headers, None
        self.open()

    def call(self, method, path, json=None, **query):
        query = {name: value for name, value in query.items() if value is not None}
        return self.site.request(
            method, f"/api/{path}", params=query, json=json, headers=self.headers
        )

    def open(self, resume=None, despite=None):
        reply = self.call(
            "POST", "open", scan=self.scan, resume=resume or self.checkout, despite=despite
        )
        assert reply.status_code == 200, reply.text
        self.opened = opened = reply.json()
        self.scan, self.checkout, self.sequence = opened["id"], opened["checkout"], 0
        self.minutes = opened["resumed"]["minutes"] if opened["resumed"] else 0
        self.take(opened["resumed"]["work"] if opened["resumed"] else opened["given"])
        return self

    def take(self, work):
        self.label, self.painted = (self.unpacked(work[name]) for name in ("label", "painted"))
        self.restored = work["restored"]

    def unpacked(self, text):
        return from_rle(base64.b64decode(text), small_label())

    def paint(self, number=0, value=3, save=True):
        """A dab of its own for each number, in the middle of the scan."""
        i, j, k = np.array(self.label.grid.shape) // 2
        where = np.s_[i + number % 12, j + number // 12 : j + number // 12 + 1, k]
        self.label.voxels[where] = value if value != self.label.voxels[where][0] else 4
        self.painted.voxels[where] = 1
        self.minutes += 1
        return self.autosave() if save else None

    def edits(self):
        self.sequence += 1
        work = {name: encoded(getattr(self, name)) for name in ("label", "painted")}
        return work | {
            "restored": self.restored,
            "minutes": self.minutes,
            "sequence": self.sequence,
        }

    def autosave(self):
        return self.call("PUT", "autosave", self.edits(), checkout=self.checkout)

    def submit(self):
        return self.call("PUT", "label", self.edits(), checkout=self.checkout)


def encoded(label):
    return base64.b64encode(to_rle(label)).decode()
