"""3D Slicer's own libraries as a client of a real server."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx2
import numpy as np
import pytest
from monailabel.client.client import MONAILabelClientException
from scipy import ndimage

from benchmarks.servers import REPOSITORY, Server
from biatrial.volumes.files import read_scan
from biatrial.volumes.labels import read_label
from tests.dicom import write_series
from tests.server.clients import as_label
from tests.server.team import small_label, small_scan, small_studies
from tests.slicer.extension import Extension, Scene
from tests.support import NAMES, same, saved, tilted

LA_WALL, LA_CAVITY = 2, 4


@pytest.fixture(scope="module")
def scene():
    python = Path(os.environ.get("BIATRIAL_SLICER_PYTHON", f"{sys.prefix}/slicer/bin/python"))
    if not python.exists():
        pytest.skip("3D Slicer's libraries are not installed: see docs/slicer.md")
    with (scene := Scene(python)).process:
        yield scene


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slicer")
    studies = small_studies(folder / "studies", "abcdefgh")
    for scan in studies.glob("*.nii"):
        saved(small_label(), folder / "drafts" / scan.name)
    with Server(studies, folder / "log", ("--ahead", "0", "--drafts", folder / "drafts")) as server:
        yield server


@pytest.fixture
def slicer(scene, server, tmp_path):
    return Extension(scene, server.url, tmp_path, "user-xyz")


def stored(slicer):
    reply = httpx2.get(f"{slicer.url}/datastore/label", params={"label": slicer.id}, timeout=60)
    return as_label(reply)


def mask(voxels):
    return small_label().with_voxels(voxels.astype(np.uint8))


def thicken_wall(slicer):
    """Inwards, on every third slice."""
    cavity = small_label().voxels == LA_CAVITY
    rim = cavity & ~ndimage.binary_erosion(cavity, np.ones((5, 5, 1)))
    slicer.paint("LA wall", mask(rim & (np.arange(cavity.shape[2]) % 3 == 0)))


def is_lost(reply):
    return any("is not in this label" in note for note in reply["notes"])


@pytest.mark.parametrize("layered", [False, True])
def test_a_scan_that_is_not_drafted_yet_opens_with_its_draft_and_goes_back(slicer, layered):
    slicer.next_sample()
    assert slicer.affine == pytest.approx(small_scan().affine, abs=1e-3)
    assert same(slicer.shown(), small_label())
    thicken_wall(slicer)
    assert slicer.shown().counts[LA_WALL] > small_label().counts[LA_WALL]
    assert slicer.submit(layered)["notes"] == []
    assert same(stored(slicer), slicer.shown())


def test_in_the_manuals_order_all_of_refines_wall_reaches_the_server(slicer):
    slicer.next_sample()
    thicken_wall(slicer)
    before = slicer.shown()
    for name in reversed(NAMES):
        slicer.update("biatrial_refine", name)
    assert not is_lost(slicer.submit())
    wall = slicer.shown("LA wall").voxels == LA_WALL
    assert (wall & (before.voxels == LA_CAVITY)).sum() > 500
    assert np.array_equal(stored(slicer).voxels == LA_WALL, wall)


def test_a_wall_by_itself_never_hides_under_the_cavity_and_submit_says_what_is_missing(slicer):
    slicer.next_sample()
    thicken_wall(slicer)
    slicer.update("biatrial_refine", "LA wall")
    assert slicer.shown("LA wall").counts[LA_WALL] == slicer.shown().counts[LA_WALL]
    reply, first = slicer.submit(), slicer.shown()
    (missing,) = map(int, re.findall(r"(\d+) voxels of the LA wall", str(reply["notes"])))

    for name in reversed(NAMES):
        slicer.update("biatrial_refine", name)
    assert not is_lost(slicer.submit())
    assert stored(slicer).counts[LA_WALL] - first.counts[LA_WALL] == missing > 500


def test_a_click_on_a_cavity_takes_its_wall_along(slicer):
    slicer.next_sample()
    cavity = np.argwhere(small_label().voxels == LA_CAVITY)
    i, j, k = cavity[cavity[:, 0].argmax()] + (3, 0, 0)
    scribble = np.zeros(slicer.shape, bool)
    scribble[i, j - 1 : j + 2, k] = True
    slicer.paint("foreground_scribbles", mask(scribble))
    slicer.update("biatrial_click", "LA cavity")
    assert is_lost(slicer.submit(layered=True))  # its old wall still lies in it, and there wins
    slicer.update("biatrial_click", "LA wall")
    assert slicer.submit(layered=True)["notes"] == []
    row = stored(slicer).voxels[i:, j, k]
    assert (row[0], row[row != LA_CAVITY][0]) == (LA_CAVITY, LA_WALL)


@pytest.mark.parametrize(
    ("number", "name", "suffix"),
    [
        (1, "7: 3D LGE w/ nav", ".nii.gz"),
        (2, "hand.nii.gz", ".nrrd"),
        (3, "IM0001.dcm", ".seg.nrrd"),
    ],
)
def test_a_scan_opened_by_hand_goes_on_by_its_nodes_name(slicer, tmp_path, number, name, suffix):
    slicer.open(name, saved(small_scan(number), tmp_path / "mine.nii"))
    slicer.upload(suffix)
    slicer.run()
    thicken_wall(slicer)
    slicer.update("biatrial_refine", "LA cavity")
    slicer.submit()
    assert same(read_label(Path(slicer.client.download_label(name, "final"))), slicer.shown())

    slicer.open(name, saved(small_scan(number + 3), tmp_path / "another.nii"))
    with pytest.raises(MONAILabelClientException, match="Another scan is already called"):
        slicer.upload(suffix)


def test_the_cache_never_shows_another_dicom_scan_of_that_name(slicer, server):
    for number in (20, 21):
        expected, folder = tilted(small_scan(number)), server.studies / "visit"
        for file in folder.glob("*"):
            file.unlink()
        write_series(expected, folder)
        info = httpx2.get(f"{server.url}/datastore/image/info?image=visit", timeout=60).json()
        slicer.open("visit", path := slicer.download("visit", info))
        assert read_scan(path).digest() == read_scan(folder).digest()
        assert slicer.affine == pytest.approx(expected.affine, abs=1e-3)


def test_the_manuals_steps_for_a_self_signed_certificate(scene, tmp_path):
    manual = (REPOSITORY / "docs/slicer.md").read_text().partition("## A self-signed")[2]
    making, trusting = re.findall(r"```\w+\n(.*?)```", manual, re.DOTALL)[:2]
    making = making.replace("\\\n", "").replace("DNS:atria.example.org", "IP:127.0.0.1")
    subprocess.run(shlex.split(making), cwd=tmp_path, check=True, capture_output=True)
    files = [tmp_path / "cert.pem", tmp_path / "key.pem"]
    options = ("--ahead", "0", "--tls", *files)
    server = Server(small_studies(tmp_path / "studies", "a"), tmp_path / "log", options)
    with subprocess.Popen(server.command, stdout=subprocess.PIPE) as process, ExitStack() as end:
        end.callback(process.terminate)
        process.stdout.readline()  # its address, once it listens
        slicer = Extension(scene, server.url.replace("http:", "https:"), tmp_path, "ann")
        sample = slicer.client.next_sample("first", {})
        with pytest.raises(ConnectionError, match="CERTIFICATE_VERIFY_FAILED"):
            slicer.download("a", sample)
        scene.run_startup_script(trusting.replace("/path/to/cert.pem", str(files[0])))
        assert np.array_equal(read_scan(slicer.download("a", sample)).voxels, small_scan(10).voxels)
