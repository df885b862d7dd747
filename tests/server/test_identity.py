"""A scan is its content: names, headers and copies change, and labels follow the voxels."""

import errno
import os
import shutil
import tempfile
from dataclasses import replace

import numpy as np
import pytest

from biatrial.volumes.labels import read_label
from tests.server.clients import as_upload
from tests.server.team import Tab, small_label, small_scan, small_studies
from tests.support import eventually, renumbered, same, saved, three_class

EDITED = [0, 1, 0, 3, 4]


def has_label(site, scan):
    return site.get("/datastore/label", params={"label": scan}).status_code == 200


def mirrored(site):
    return sorted(path.name for path in site.studies.glob("labels/final/[!.]*"))


@pytest.mark.parametrize("way", ["moved", "converted", "copied, read and deleted"])
def test_labels_and_edits_follow_a_scan_to_a_new_name(small, way):
    small.submit("a", small_label())
    tab = Tab(small, "a")
    tab.paint()
    if way == "moved":
        (small.studies / "north").mkdir()
        (small.studies / "a.nii").rename(small.studies / "north/z.nii")
    elif way == "copied, read and deleted":
        saved(small_scan(10), small.studies / "north/z.nii")
        assert not has_label(small, "north__z")
        (small.studies / "a.nii").unlink()
    else:
        (small.studies / "a.nii").unlink()
        saved(small_scan(10).reoriented("ASR"), small.studies / "north/z.nrrd")
    eventually(lambda: small.worklist().get("north__z", {}).get("state") == "corrected")
    assert same(small.label("north__z"), small_label())
    assert "is now called north__z" in small.submit("a", small_label()).text
    label = tab.label
    assert same(tab.open().label, label)
    assert tab.submit().json()["revision"] == 2
    assert mirrored(small) == ["north__z.nii.gz"]
    assert len(small.loop.training.plan(1).training) == 1


def test_two_scans_that_swap_names_keep_their_own_labels(small):
    small.submit("a", small_label())
    small.submit("b", renumbered(small_label(), EDITED))
    saved(small_scan(11), small.studies / "a.nii")
    saved(small_scan(10), small.studies / "b.nii")
    assert same(small.label("a"), renumbered(small_label(), EDITED))
    assert same(small.label("b"), small_label())
    assert same(read_label(small.studies / "labels/final/b.nii.gz"), small_label())


@pytest.mark.parametrize("way", ["overwritten", "uploaded"])
def test_another_scan_under_an_old_name_never_gets_its_label(small, way):
    small.submit("a", small_label())
    tab = Tab(small, "a")
    if way == "overwritten":
        saved(small_scan(50), small.studies / "a.nii")
    else:
        (small.studies / "a.nii").unlink()
        files = {"file": as_upload(small_scan(50), "a.nii")}
        assert small.put("/datastore/image", files=files).json() == {"image": "a"}
    assert not has_label(small, "a")
    assert mirrored(small) == []
    tab.paint()
    assert "now holds another scan" in tab.submit().text

    saved(small_scan(10), small.studies / "back.nii")
    assert same(small.label("back"), small_label())
    assert tab.submit().is_success


def test_a_corrected_spacing_is_redrafted_and_keeps_its_label(small):
    def stretched(volume):
        return replace(volume, affine=volume.affine @ np.diag([1.05, 1.05, 1, 1]))

    small.submit("a", small_label())
    small.draft("a")
    saved(stretched(small_scan(10)), small.studies / "a.nii")
    label = stretched(small_label())
    assert small.draft("a").grid.matches(label.grid)
    assert same(small.label("a"), label)
    assert same(read_label(small.studies / "labels/final/a.nii.gz"), label)
    (correction,) = small.loop.training.plan(1).training
    assert same(correction.read()[1], label)
    assert small.submit("a", renumbered(label, EDITED)).json()["revision"] == 2


def test_a_copy_of_the_folder_changes_nothing(open_site, tmp_path):
    studies = small_studies(tmp_path / "first")
    saved(small_label(), studies / "labels/final/a.nrrd")
    site = open_site(studies)
    site.submit("a", renumbered(small_label(), EDITED))
    revisions = site.revisions("a")
    site.loop.stop()
    copy = open_site(shutil.copytree(studies, tmp_path / "copy", copy_function=shutil.copyfile))
    assert copy.revisions("a") == revisions
    assert [revision["author"] for revision in revisions] == ["labels/final", "ann"]


def test_a_label_that_needs_a_scheme_is_taken_in_after_a_restart_with_one(open_site, tmp_path):
    saved(three_class(small_label()), small_studies(tmp_path) / "labels/final/a.nii.gz")
    site = open_site(tmp_path)
    assert not has_label(site, "a")
    assert "--scheme" in site.worklist()["a"]["notes"][-1]
    site.loop.stop()
    assert has_label(open_site(tmp_path, scheme="three-class"), "a")


def test_a_name_that_is_not_utf8_is_a_scan_like_any_other(small):
    (small.studies / "a.nii").rename(small.studies / os.fsdecode(b"M\xfcller.nii"))
    name = "M\ufffdller"
    assert small.submit(name, small_label()).is_success
    assert small.get("/info/").json()["datastore"] == {"total": 3, "completed": 1}
    assert small.get("/datastore/image", params={"image": name}).is_success
    assert small.train()["status"] == "DONE"


def test_a_scan_that_cannot_be_read_says_why_and_stops_nothing(open_site, tmp_path):
    site = open_site(small_studies(tmp_path, "abcd", "id,split\nb,test\n"))
    for name in "cd":
        site.submit(name, small_label())
    for name in "abc":
        os.truncate(tmp_path / f"{name}.nii", 2000)
    assert site.next() == {}
    assert site.post("/api/open?scan=a").status_code == 422
    row = site.worklist()["a"]
    assert (row["state"], row["by"], "cannot be read" in row["notes"][0]) == (
        "unreadable",
        None,
        True,
    )
    assert site.post("/api/set-aside?scan=a&reason=broken").is_success
    assert [c.scan.name for c in site.loop.training.plan(1).training] == ["d.nii"]

    saved(small_scan(12), tmp_path / "c.nii")
    assert same(site.label("c"), small_label())


@pytest.mark.parametrize(("code", "status"), [(errno.ENOSPC, 507), (errno.EROFS, 409)])
def test_a_disk_that_takes_nothing_is_no_500(small, monkeypatch, code, status):
    def fail(*arguments):
        raise OSError(code, os.strerror(code))

    upload, large = as_upload(small_scan(40), "new.nii"), ("large.nii", bytes(2**21))
    monkeypatch.setattr(os, "fsync", fail)
    monkeypatch.setattr(tempfile.SpooledTemporaryFile, "rollover", fail)
    for reply in (
        small.put("/datastore/image", files={"file": upload}),
        small.put("/datastore/image", files={"file": large}),
        small.put("/session/", files={"files": upload}),
        small.post("/api/open?scan=a"),
        small.get("/api/thumbnail?scan=a"),
    ):
        assert reply.status_code == status, reply.request.url


def test_a_full_database_is_a_full_disk(small):
    tab, database = Tab(small, "a"), small.loop.workspace.database
    database.run("VACUUM")
    database.run(f"PRAGMA max_page_count = {database.value('PRAGMA page_count')}")
    assert tab.paint().status_code == 507


def test_a_very_long_name_is_refused(small):
    files = {"file": as_upload(small_scan(40), "new.nii")}
    assert (
        small.put("/datastore/image", params={"image": "語" * 99}, files=files).status_code == 422
    )
