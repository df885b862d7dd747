import logging
import shutil
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK

from biatrial.errors import ArchiveError
from biatrial.volumes.files import read_scan
from biatrial.volumes.labels import read_label
from tests.dicom import INSTITUTION, LOGIN, PATIENT_ID, Orthanc, write_enhanced, write_series
from tests.server.clients import as_label
from tests.server.team import small_label, small_scan
from tests.support import command, dices, eventually, renumbered, same, scan, scan_file, truth


@pytest.fixture
def orthanc(tmp_path, monkeypatch):
    monkeypatch.setenv("MONAI_LABEL_DICOMWEB_USERNAME", LOGIN[0])
    monkeypatch.setenv("MONAI_LABEL_DICOMWEB_PASSWORD", LOGIN[1])
    with Orthanc(tmp_path) as running:
        yield running


def test_folders_of_dicom_among_the_studies(open_site, studies):
    write_series(scan(), studies / "visit/lge", "RLE")
    write_series(scan().cropped((slice(None),) * 2 + (slice(3),)), studies / "visit/survey")
    write_enhanced(scan(3), studies / "enhanced/IM1")
    (studies / "visit/survey/0").write_bytes(bytes(128) + b"DICM\x02\x00\x10\x00XY\xff")
    site = open_site(studies)
    added = {name: row["site"] for name, row in site.worklist().items() if "phantom" not in name}
    assert added == {"visit__lge": INSTITUTION, "enhanced": INSTITUTION}
    assert dices(site.draft("visit__lge"), site.draft("phantom-1")).min() > 0.98
    assert site.get("/datastore/image/info?image=enhanced").json()["name"] == "enhanced.nrrd"
    assert site.get("/datastore/image?image=enhanced").content.startswith(b"NRRD")

    site.submit("visit__lge", truth())
    assert site.train()["status"] == "DONE"
    left = command("purge", studies, PATIENT_ID, "--yes").out.partition("yours to delete")[2]
    assert ("enhanced" in left, "visit/lge" in left) == (True, True)


def test_dicom_can_be_uploaded_as_files_or_as_a_zip(site, tmp_path):
    files = write_series(scan(), tmp_path / "series/inner")
    zipped = shutil.make_archive(tmp_path / "visit 2", "zip", tmp_path / "series")
    slices = [("file", (file.name, file.read_bytes())) for file in files]
    with open(zipped, "rb") as archive:  # noqa: PTH123
        assert site.put("/datastore/image", files={"file": archive}).json() == {"image": "visit 2"}
        lent = site.post("/infer/biatrial?output=image", files={"file": archive})
    assert site.put("/datastore/image?image=visit 3", files=slices).is_success
    expected = site.draft("phantom-1")
    for draft in (site.draft("visit 2"), site.draft("visit 3"), as_label(lent, ".nrrd")):
        assert dices(draft, expected).min() > 0.98
    assert "single slice" in site.put("/datastore/image?image=one", files=slices[:1]).text


def test_a_person_picks_among_an_uploads_series_and_only_that_is_kept(small, tmp_path):
    files = write_series(small_scan(1), tmp_path / "up", SeriesDescription="whole heart")
    files += (wanted := write_series(small_scan(2), tmp_path / "up"))
    form = [("file", (file.name, file.read_bytes())) for file in files]
    refusal = small.put("/datastore/image?image=visit", files=form)
    ((key, title),) = (pair for pair in refusal.json()["series"].items() if "3D IR" in pair[1])
    assert (refusal.status_code, title.split()[-1] in [f.name for f in wanted]) == (422, True)
    assert small.put(f"/datastore/image?image=visit&series={key}", files=form).is_success
    assert len(list((small.studies / "visit").iterdir())) == len(wanted)
    assert np.array_equal(read_scan(small.studies / "visit").voxels, small_scan(2).voxels)


def test_a_series_in_doubt_is_not_offered_until_it_is_picked(small):
    for number, title in enumerate(("whole heart", "3D IR")):
        write_series(small_scan(number), small.studies / f"0/{title}", SeriesDescription=title)
    small.loop.workspace.scans.refresh()
    assert "Several series of its study" in small.worklist()["0__3D IR"]["notes"][0]
    assert small.next()["id"] == "a"
    (small.studies / "scans.csv").write_text("id,site\n0__3D IR,North\n")
    small.loop.workspace.scans.refresh()
    assert small.next(who="bob")["id"] == "0__3D IR"


def test_a_header_can_be_uploaded_with_its_data(site, tmp_path):
    SimpleITK.WriteImage(SimpleITK.ReadImage(scan_file()), tmp_path / "Schädel.mhd")
    pair = [("file", (path.name, path.read_bytes())) for path in tmp_path.glob("Schädel.*")]
    assert site.put("/datastore/image", files=pair).json() == {"image": "Schädel"}
    assert read_scan(site.studies / "Schädel.nrrd").digest() == scan().digest()


def test_the_loop_on_an_archive_that_goes_down(open_site, orthanc, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("biatrial.workspace.dicomweb._PAGE", 2)
    caplog.set_level(logging.INFO, "biatrial")
    uids = [orthanc.load(write_series(scan(n), tmp_path / str(n), "RLE")) for n in (1, 3, 5)]
    orthanc.load(write_series(scan(), tmp_path / "ct", Modality="CT"))
    site = open_site(orthanc.url, workspace=tmp_path / "workspace")
    assert {name: row["site"] for name, row in site.worklist().items()} == dict.fromkeys(
        uids, INSTITUTION
    )

    site.draft(uids[0])
    orthanc.__exit__()
    label = renumbered(truth(), [0, 0, 2, 3, 4])
    assert site.submit(uids[0], label).is_success
    assert site.get("/info/").json()["datastore"] == {"total": 3, "completed": 1}
    assert site.post(f"/infer/biatrial?image={uids[1]}").status_code == 424
    eventually(lambda: "has not reached the archive" in str(site.worklist()[uids[0]]["notes"]))

    orthanc.__enter__()
    (seg,) = eventually(lambda: orthanc.segmentations(tmp_path))
    assert same(read_label(seg), label)
    assert pydicom.dcmread(seg).SeriesDescription == "biatrial correction, revision 1"
    eventually(lambda: "archive" not in str(site.worklist()[uids[0]]["notes"]))
    row = site.worklist()[uids[0]]
    assert (row["patient"], row["details"]["Description"]) == (PATIENT_ID, "3D IR")
    assert "3D IR" not in caplog.text
    assert site.train()["status"] == "DONE"
    assert PATIENT_ID.casefold() not in caplog.text.casefold()
    assert PATIENT_ID.casefold() not in (tmp_path / "workspace/models/2/model.json").read_text()

    elsewhere = open_site(orthanc.url, workspace=tmp_path / "another")
    elsewhere.draft(uids[0])
    assert same(elsewhere.label(uids[0]), label)


def test_a_purge_takes_an_archives_copies_and_the_patient_is_listed_no_more(
    open_site, orthanc, tmp_path
):
    gone, kept = (
        orthanc.load(write_series(small_scan(n), tmp_path / name, PatientID=name))
        for n, name in enumerate(["Zx-90417", "other"])
    )
    home = tmp_path / "workspace"
    site = open_site(orthanc.url, workspace=home)
    site.submit(gone, small_label())
    eventually(lambda: orthanc.segmentations(tmp_path))
    assert command("purge", orthanc.url, "Zx-90417", "--workspace", home, "--yes").status == 0
    site.loop.workspace.scans.refresh()
    assert list(site.worklist()) == [kept]
    assert site.get(f"/datastore/image?image={gone}").status_code == 409
    for path in filter(Path.is_file, home.rglob("*")):
        assert gone not in str(path)
        assert b"Zx-90417" not in path.read_bytes(), path


def test_an_empty_list_names_its_filter_and_a_wrong_login_its_remedy(
    open_site, orthanc, tmp_path, monkeypatch, caplog
):
    assert open_site(orthanc.url, workspace=tmp_path / "a").next() == {}
    assert "Modality=MR" in caplog.text
    monkeypatch.setenv("MONAI_LABEL_DICOMWEB_PASSWORD", "wrong")
    with pytest.raises(ArchiveError, match="refused the login"):
        open_site(orthanc.url, workspace=tmp_path / "b")
