"""An archive's faults, made by a proxy before a real Orthanc."""

import json

import httpx2
import numpy as np
import pytest
from pydicom import uid

from biatrial.errors import ArchiveError
from biatrial.volumes.formats import dicom_seg
from biatrial.volumes.labels import read_label
from biatrial.workspace.archive import Archive
from biatrial.workspace.sources import Folder
from tests.core.test_dicom import LABEL, OTHER, SCAN, THICK
from tests.core.test_files import assert_reads_as
from tests.dicom import PATIENT_ID, Orthanc, Proxy, write_enhanced, write_series
from tests.support import same, sides_swapped


@pytest.fixture(scope="module")
def orthanc(tmp_path_factory):
    with Orthanc(tmp_path_factory.mktemp("archive")) as running:
        yield running


@pytest.fixture
def proxy(orthanc):
    for patient in orthanc.http.get("/patients").json():
        orthanc.http.delete(f"/patients/{patient}")
    with Proxy(orthanc) as running:
        yield running


@pytest.fixture
def archive(proxy, tmp_path):
    return Archive(proxy.url, tmp_path / "workspace")


@pytest.fixture
def series(orthanc, proxy, tmp_path):
    return orthanc.load(write_series(SCAN, tmp_path / "scan"))


def fetched(archive, series):
    return archive.file(series, archive.listing()[series].stamp)


def seg(tmp_path, label=LABEL, corrected=True):
    return dicom_seg.encode(label, tmp_path / "scan", label.digest(), corrected)


@pytest.mark.parametrize("counted", [True, False])
@pytest.mark.parametrize("cut", ["whole images", "within the last", "one of them twice"])
def test_a_series_that_comes_in_part_is_not_kept(orthanc, proxy, archive, series, cut, counted):
    def fault(request):
        reply = orthanc.http.send(request)
        if request.url.path.endswith("/series") and not counted:
            rows = [{k: v for k, v in row.items() if k != "00201209"} for row in reply.json()]
            return httpx2.Response(200, json=rows)
        if request.url.path.endswith(series):
            boundary = b"--" + reply.headers["Content-Type"].rpartition("=")[2].encode()
            start, *parts, end = reply.content.split(boundary)
            parts = {
                "whole images": parts[:13],
                "within the last": [*parts[:-1], parts[-1][:-300] + b"\r\n"],
                "one of them twice": [*parts[:-1], parts[0]],
            }[cut]
            kind = {"Content-Type": reply.headers["Content-Type"]}
            return httpx2.Response(206, headers=kind, content=boundary.join([start, *parts, end]))
        return reply

    proxy.fault = fault
    with pytest.raises(ArchiveError, match=r"sent 1[35] of its 16 images"):
        fetched(archive, series)
    assert not list(archive.root.rglob("*.dcm"))
    proxy.fault = lambda request: None
    assert_reads_as(fetched(archive, series), SCAN)


def test_an_experts_label_is_asked_for_until_the_archive_answers(proxy, archive, series, tmp_path):
    archive.store(seg(tmp_path))
    archive.store(seg(tmp_path, sides_swapped(LABEL), corrected=False))
    label = archive.root / f"labels/final/{series}.nii.gz"
    proxy.fault = lambda request: httpx2.Response(503) if "SEG" in str(request.url) else None
    assert_reads_as(fetched(archive, series), SCAN)
    assert not label.exists()
    proxy.fault = lambda request: None
    Archive(proxy.url, tmp_path / "workspace").listing()
    assert same(read_label(label), LABEL)


@pytest.mark.parametrize(
    "kind", ["application/dicom+json", "application/dicom+json; charset=utf-8"]
)
@pytest.mark.parametrize("body", [{"00081198": {"vr": "SQ", "Value": [{}]}}, {}])
def test_a_202_does_not_pass_as_stored(orthanc, proxy, archive, series, tmp_path, kind, body):
    reply = httpx2.Response(202, headers={"Content-Type": kind}, content=json.dumps(body))
    proxy.fault = lambda request: reply if request.method == "POST" else None
    with pytest.raises(ArchiveError, match="did not store"):
        archive.store(seg(tmp_path))
    if not body:  # stored, with a reply that does not say so
        proxy.fault = lambda r: orthanc.http.send(r) and reply if r.method == "POST" else None
        archive.store(seg(tmp_path))
        assert len(orthanc.segmentations(tmp_path)) == 1


@pytest.mark.parametrize("ignored", [[], ["offset"], ["offset", "limit"]])
def test_paging_ends_with_every_series(orthanc, proxy, archive, tmp_path, monkeypatch, ignored):
    monkeypatch.setattr("biatrial.workspace.dicomweb._PAGE", 2)
    uids = {orthanc.load([write_enhanced(SCAN, tmp_path / str(n))]) for n in range(5)}

    def fault(request):
        for name in ignored:
            request.url = request.url.copy_remove_param(name)

    proxy.fault = fault
    assert set(archive.listing()) == uids


STUDIES = [
    {"3D LGE": SCAN, "MRA bilateral": OTHER, "LGE short axis": THICK, "whole heart": OTHER},
    {"3D IR": SCAN, "interpolated": OTHER},
    {"cine": SCAN},
]
PLAIN, TO_PICK = ["3D LGE"], ["3D IR", "cine", "interpolated"]


def studies_in(folder, flat=False):
    for number, study in enumerate(STUDIES):
        tags = {"StudyInstanceUID": uid.generate_uid(), "StudyDate": "20240131"}
        for title, volume in study.items():
            place = folder / str(number) / ("" if flat else title)
            small = volume.cropped(np.s_[:4, :4, :])
            yield write_series(small, place, SeriesDescription=title, **tags)


def titles(listing):
    """Of those that are offered, and of those that wait to be picked."""
    return [
        sorted(f.tags.columns["Description"] for f in listing.values() if bool(f.doubt) is waits)
        for waits in (False, True)
    ]


def test_a_studys_lge_is_offered_only_if_it_is_plain(orthanc, proxy, archive, tmp_path):
    uids = [orthanc.load(files) for files in studies_in(tmp_path)]
    assert titles(archive.listing()) == [PLAIN, TO_PICK]
    tags = archive.listing()[uids[0]].tags
    assert (tags.patient, tags.columns["Date"]) == (PATIENT_ID, "2024-01-31")

    (archive.root / "scans.csv").write_text(f"id,site\n{uids[3]},North\n")
    assert uids[3] in Archive(proxy.url, tmp_path / "workspace").listing()


def test_a_series_is_found_among_other_files_and_above_other_patients(tmp_path):
    write_enhanced(SCAN, tmp_path / "a.dcm", PatientID="A")
    for file in write_series(OTHER, tmp_path / "b"):
        for suffix in (".png", ".txt", ".xml"):
            file.with_suffix(suffix).touch()
    assert set(Folder(tmp_path, tmp_path / ".biatrial").listing()) == {"a.dcm", "b"}
    assert_reads_as(tmp_path / "a.dcm", SCAN)


@pytest.mark.parametrize("flat", [True, False])
def test_and_so_in_a_folder(tmp_path, flat):
    list(studies_in(tmp_path, flat))
    folder = Folder(tmp_path, tmp_path / ".biatrial")
    others = [] if flat else list(STUDIES[0])[1:]
    listing = folder.listing()
    assert titles(listing) == [PLAIN, sorted(TO_PICK + others)]
    for path, found in listing.items():
        assert folder.is_current(path, found.stamp)
        expected = {k: v for study in STUDIES for k, v in study.items()}[
            found.tags.columns["Description"]
        ]
        assert_reads_as(folder.file(path, found.stamp), expected.cropped(np.s_[:4, :4, :]))
