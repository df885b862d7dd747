import errno
import json
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest

from biatrial.volumes.labels import read_label
from tests.server.clients import as_upload
from tests.support import (
    NAMES,
    eventually,
    renumbered,
    same,
    saved,
    scan,
    scan_file,
    shifted,
    three_class,
    truth,
)

EDITED = renumbered(truth(), [0, 1, 0, 3, 4])
STRETCHED = replace(truth(), affine=truth().affine @ np.diag([1.1, 1, 1, 1]))


def test_a_bad_label_is_refused_with_its_reason_and_the_earlier_one_stays(site):
    site.submit("phantom-1", truth())
    for label, names, reason in [
        (truth(0), NAMES, "200 x 184 x 40 voxels"),
        (STRETCHED, NAMES, "1.43 x 1.3 x 4 mm"),
        (renumbered(truth(), [0, 1, 2, 3, 9]), NAMES, "value 9 has no name"),
        (renumbered(truth(), [0, 1, 2, 3, 9]), [], "unknown values 9"),
        (truth(), ["Segment_1", *NAMES[1:]], "'Segment_1' is unknown"),
        (three_class(truth()), [], "scheme"),
        (renumbered(truth(), [0] * 5), NAMES, "empty"),
        (("label.nii.gz", b"some text"), NAMES, "label.nii.gz: it cannot be read"),
        (("label.txt", b"some text"), NAMES, "label.txt: not an image"),
    ]:
        reply = site.submit("phantom-1", label, names)
        assert (reply.status_code, reason in reply.json()["detail"]) == (422, True), reply.text
    assert site.submit("nobody", truth()).status_code == 404
    assert len(site.revisions("phantom-1")) == 1
    assert same(read_label(site.studies / "labels/final/phantom-1.nii.gz"), truth())


def test_both_peoples_labels_are_kept_and_the_second_is_told(site):
    site.submit("phantom-1", truth(), who="ann", minutes=3.5)
    assert "ann had already labelled" in site.submit("phantom-1", EDITED, who="bo").text
    first, second = site.revisions("phantom-1")
    assert (first["author"], first["minutes"], second["author"]) == ("ann", 3.5, "bo")
    assert first["draft_origin"] == "model 1"
    assert 0.5 < first["dice"] < 1
    assert first["added_path_mm"] > 0
    assert same(site.label("phantom-1"), EDITED)
    assert site.get("/info/").json()["datastore"] == {"total": 6, "completed": 1}


def test_a_cropped_reoriented_three_class_label_is_taken_with_its_scheme(site):
    label = three_class(truth()).cropped(truth().box).reoriented("ASL")
    assert site.submit("phantom-1", label, [], scheme="three-class").status_code == 200
    stored = site.label("phantom-1")
    assert stored.grid.matches(scan().grid)
    assert same(three_class(stored), three_class(truth()))


def test_an_edit_of_the_mirror_becomes_a_revision_before_it_is_replaced(site):
    site.submit("phantom-1", truth())
    saved(shifted(truth(), 2), site.studies / "labels/final/phantom-1.nii.gz")
    site.submit("phantom-1", EDITED)
    assert [r["author"] for r in site.revisions("phantom-1")] == ["ann", "labels/final", "ann"]


def test_a_stock_studies_folder_opens_with_its_labels(open_site, studies):
    saved(renumbered(truth(), [0, 4, 3, 2, 1]), studies / "labels/final/phantom-1.nii.gz")
    saved(truth(3), studies / "labels/final/phantom-3.nrrd")
    info = {"label_info": [{"name": name} for name in NAMES[::-1]]}
    index = {"objects": {"phantom-1": {"labels": {"final": {"info": info}}}}}
    (studies / "datastore_v2.json").write_text(json.dumps(index))
    site = open_site(studies)
    assert site.get("/info/").json()["datastore"] == {"total": 6, "completed": 2}
    assert same(site.label("phantom-1"), truth())
    assert same(site.label("phantom-3"), truth(3))


@pytest.mark.parametrize("flushes_before_full", range(5))
def test_a_full_disk_loses_nothing_acknowledged(site, monkeypatch, flushes_before_full):
    site.submit("phantom-1", truth())
    upload, room = as_upload(EDITED), iter(range(flushes_before_full))

    def fsync(descriptor):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        reply = site.submit("phantom-1", upload)
    assert reply.status_code in (200, 507)
    assert same(site.label("phantom-1"), EDITED if reply.is_success else truth())
    assert site.submit("phantom-1", EDITED).is_success


def test_a_copy_of_the_folder_is_a_complete_backup(site, open_site, tmp_path):
    site.submit("phantom-1", truth())
    site.submit("phantom-1", EDITED)
    revisions = site.revisions("phantom-1")
    site.loop.stop()
    copy = shutil.copytree(site.studies, tmp_path / "elsewhere", copy_function=shutil.copyfile)
    shutil.rmtree(site.studies)
    restored = open_site(copy)
    assert restored.revisions("phantom-1") == revisions
    assert same(restored.label("phantom-1"), EDITED)
    assert restored.worklist()["phantom-1"]["notes"] == []


def test_a_scan_that_changes_under_its_label_is_noticed(site):
    site.submit("phantom-1", truth())
    shutil.copyfile(scan_file(3), site.studies / "phantom-1.nii.gz")
    (note,) = eventually(lambda: site.worklist()["phantom-1"]["notes"])
    assert "changed since it was labelled" in note
    assert site.post("/train/biatrial").status_code == 409


def test_an_upload_never_replaces_a_scan_or_leaves_the_folder(site):
    def upload(name, volume):
        files = {"file": as_upload(volume, "scan.nrrd")}
        return site.put("/datastore/", params={"image": name}, files=files).status_code

    assert upload("phantom-1", scan(1)) == 200
    assert upload("phantom-1", scan(3)) == 409
    assert {upload(name, scan(3)) for name in ("../out", "a/b", ".hidden")} == {422}
    assert site.get("/datastore/image?image=phantom-1").content == scan_file().read_bytes()
    assert len(site.worklist()) == 6


def test_names_stay_text_in_the_progress_table(site):
    site.submit("phantom-1", truth(), who="=HYPERLINK(1)")
    header, row = site.get("/api/progress.csv").text.splitlines()
    assert "added_path_mm" in header
    assert ",phantom-1,site-b,1,'=HYPERLINK(1),model 1," in row
