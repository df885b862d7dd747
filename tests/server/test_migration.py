"""A workspace that release 0.1 wrote. `tests/formats/workspace-1.tar.xz` holds five small phantoms:

- `twice`, labelled by ann and then by bo;
- `outside`, labelled in labels/final as NRRD, and then corrected;
- `aside`, set aside for motion;
- `begun`, with ann's unsubmitted edits of model 2's draft;
- `withdrawn`, whose patient, P4-7731, was purged.

Model 1 is a tiny one that learned from three of them. Model 2 was trained from it on the first two,
and is served. ann has a login.
"""

import base64
import hashlib
import shutil
import sqlite3

import numpy as np
import pytest

from biatrial.errors import BiatrialError
from biatrial.volumes.files import read_scan
from biatrial.volumes.labels import read_label, read_own_label
from biatrial.volumes.rle import from_rle
from biatrial.workspace.migrations import format2
from biatrial.workspace.workspace import Workspace
from tests.server.team import PASSWORD, Tab, released, small_studies
from tests.support import command, eventually, renumbered, same, saved


@pytest.fixture
def old(tmp_path):
    return released(tmp_path)


def logged_in(site):
    assert site.get("/api/worklist").status_code == 401
    assert site.post("/auth/token", data={"username": "ann", "password": PASSWORD}).is_success
    return site


def test_it_opens_whole(open_site, old):
    site, expected = logged_in(open_site(old)), read_label(old / "../expected/twice.nii.gz")
    rows = site.worklist()
    assert {name: row["state"] for name, row in rows.items()} == {
        "aside": "set aside", "begun": "new", "outside": "corrected", "twice": "corrected",
    }  # fmt: skip
    assert rows["aside"]["reason"] == "motion"
    assert [(r["author"], r["minutes"], r["draft_origin"]) for r in site.revisions("twice")] == [
        ("ann", 2, "model 1"),
        ("bo", 3, "model 1"),
    ]
    assert same(site.label("twice"), expected)
    assert [r["author"] for r in site.revisions("outside")] == ["labels/final", "ann"]
    assert site.serving() == {"North": 2}
    assert site.versions()[1]["scans"] == ["aside", "begun", "outside", "twice"]
    assert site.post("/infer/biatrial?image=aside&output=json").json()["origin"] == "model 2"
    assert site.post("/infer/biatrial?image=withdrawn").status_code == 409

    tab = Tab(site, "twice")
    folder = old / ".biatrial/scans" / hashlib.sha256(b"twice").hexdigest()[:20]
    draft = read_own_label(folder / "revision-2-draft.nii.gz")
    assert same(tab.painted, expected.with_voxels(np.uint8(expected.voxels != draft.voxels)))
    tab.take(tab.call("GET", "label", scan="twice", revision=1).json())
    assert same(tab.label, renumbered(expected, [0, 0, 2, 3, 4]))

    edits = read_label(old / "../expected/begun.nii.gz")
    opened = site.post("/api/open?scan=begun").json()
    assert (opened["source"], opened["resumed"]["minutes"]) == ("Draft by model 2", 1.5)
    assert same(from_rle(base64.b64decode(opened["resumed"]["work"]["label"]), edits), edits)
    assert site.train()["status"] == "DONE"


def test_a_purge_of_format_1_refuses_the_scan_under_any_name(open_site, old):
    saved(read_scan(old / "withdrawn.nii.gz"), old / "elsewhere/again.nrrd")
    assert (
        logged_in(open_site(old)).get("/datastore/image?image=elsewhere__again").status_code == 409
    )
    assert b"7731" not in (old / ".biatrial/state.sqlite").read_bytes()


def test_it_is_backed_up_first_and_a_failure_leaves_it_as_it_was(old, monkeypatch):
    before = list(sqlite3.connect(old / ".biatrial/state.sqlite").iterdump())
    with monkeypatch.context() as patch:
        patch.delattr(format2, "_migrate_mirrored")
        with pytest.raises(NameError):
            Workspace(old)
    assert list(sqlite3.connect(old / ".biatrial/state.sqlite").iterdump()) == before
    assert len(Workspace(old).revisions.all()) == 4
    backup = old / ".biatrial/backups/format-1"
    assert list(sqlite3.connect(backup / "state.sqlite").iterdump()) == before
    assert not Workspace(old).database.run("PRAGMA foreign_key_check")

    assert command("purge", old, "p1", "--yes").status == 0
    assert not backup.exists()


def test_labels_from_before_a_file_was_replaced_return_with_that_file(open_site, old):
    with sqlite3.connect(old / ".biatrial/state.sqlite") as database:
        digest = read_scan(old / "aside.nii.gz").digest()
        database.execute("UPDATE scans SET digest = ? WHERE id = 'twice'", (digest,))
    shutil.move(old / "twice.nii.gz", old.parent / "kept.nii.gz")
    shutil.copy(old / "aside.nii.gz", old / "twice.nii.gz")
    site = logged_in(open_site(old))
    assert site.get("/datastore/label?label=twice").status_code == 404
    shutil.move(old.parent / "kept.nii.gz", old / "kept.nii.gz")
    eventually(lambda: site.worklist().get("kept", {}).get("state") == "corrected")
    assert same(site.label("kept"), read_label(old / "../expected/twice.nii.gz"))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: b"", "it is empty, but the workspace holds labels"),
        (lambda content: content[:8192] + b"\xff" * 8192 + content[16384:], "it is damaged"),
        (lambda content: b"not a database" * 99, "it is damaged"),
    ],
)
def test_a_lost_database_is_refused_and_nothing_is_overwritten(old, damage, message):
    path = old / ".biatrial/state.sqlite"
    path.write_bytes(damage(path.read_bytes()))
    for _ in range(2):
        result = command("serve", old)
        assert (result.status, message in result.err) == (2, True), result.err


def test_a_workspace_of_a_later_release_is_refused(tmp_path):
    Workspace(small_studies(tmp_path)).database.run("PRAGMA user_version = 99")
    with pytest.raises(BiatrialError, match="Upgrade biatrial"):
        Workspace(tmp_path)
