import csv
import subprocess
import sys
from functools import cache

import numpy as np
import pytest

import biatrial
from benchmarks import atria
from biatrial.volumes.files import image_files
from tests.support import command, label_file, saved, scan_file

LABEL = cache(atria.atrium)
LPS = np.array([-1, -1, 1])
TUBES = dict(
    zip(
        (25, 27, 21, 23, 13),
        [*np.concatenate([*atria.VEINS.values()]), atria.APPENDAGE],
        strict=True,
    )
)


def read_carp(stem):
    """Points in millimetres, triangles and tags."""
    pts, elem = (stem.with_suffix(suffix).read_text().splitlines() for suffix in (".pts", ".elem"))
    assert [int(pts[0]), int(elem[0])] == [len(pts) - 1, len(elem) - 1]
    assert {line.split()[0] for line in elem[1:]} == {"Tr"}
    elements = np.loadtxt(elem[1:], int, usecols=(1, 2, 3, 4))
    return np.loadtxt(pts[1:]) / 1000, elements[:, :3], elements[:, 3]


def assert_sound(points, triangles, loops=None, edge_mm=1):
    found = atria.quality(points, triangles)
    assert (found["pieces"], found["handles"]) == (1, 0)
    assert found["loops"] == loops if loops else found["loops"] > 0
    assert found["angle"] >= 20
    assert found["edge_mm"] == pytest.approx(edge_mm, rel=0.1)


def test_the_files_for_opencarp_and_atrialmtk(tmp_path):
    image = atria.painted(LABEL(), atria.cap((0, -0.5, -1), 42), snr=20)
    paths = saved(image, tmp_path / "a.nii"), saved(LABEL(), tmp_path / "label.nii")
    for _ in range(2):
        assert command("measure", *paths, "--meshes", tmp_path).status == 0
    points, triangles, tags = read_carp(tmp_path / "LA")
    assert_sound(points, triangles, loops=5)
    centres = points[triangles].mean(1) * LPS
    assert (centres @ atria.VALVE).max() < atria.VALVE_MM
    for tag, direction in TUBES.items():
        assert atria.unit(centres[tags == tag].mean(0)) @ direction > 0.99
    assert np.median(np.linalg.norm(centres[tags == 11], axis=1)) == pytest.approx(30, abs=0.3)
    ratios = np.loadtxt(tmp_path / "LA-iir.dat")
    assert ratios[atria.cap((0, -0.5, -1), 34, centres)] == pytest.approx(1.4, abs=0.1)
    assert ratios[atria.cap((0, 1, 0.3), 25, centres)] == pytest.approx(0.9, abs=0.1)

    folder = tmp_path / "atrialmtk/LA"
    assert (folder / "Clipped.stl").stat().st_size == 84 + 50 * len(triangles)
    regions = np.loadtxt(folder / "Regions.txt", delimiter=",") * LPS
    for point, tag in zip(regions, (25, 27, 23, 21, 13, 13), strict=True):
        assert atria.unit(point) @ TUBES[tag] > 0.95
    assert np.linalg.norm(regions[4:], axis=1) == pytest.approx([48, 31], abs=2)
    rows = csv.DictReader((folder / "landmarks.csv").read_text("utf-8-sig").splitlines())
    assert [(row["file"], row["line"]) for row in rows if not row["x"]] == [
        ("Landmarks.txt", "1"),
        ("Landmarks.txt", "2"),
    ]
    assert not (folder / "Landmarks.txt").exists()

    before = (tmp_path / "LA.pts").read_bytes()
    other = command("measure", scan_file(), label_file(), "--meshes", tmp_path)
    assert (other.status, "one for each scan" in other.err) == (2, True)
    assert (tmp_path / "LA.pts").read_bytes() == before


@pytest.mark.parametrize("edge_mm", [0.6, 2])
def test_the_length_of_an_edge_can_be_set(edge_mm):
    (mesh,) = biatrial.meshes(None, LABEL(), edge_mm=edge_mm).values()
    assert_sound(mesh.points, mesh.triangles, 5, edge_mm)
    assert mesh.iir is None
    with pytest.raises(biatrial.BiatrialError, match="edge_mm"):
        biatrial.meshes(None, LABEL(), edge_mm=edge_mm / 100)


def test_a_bridge_a_hole_and_an_island_in_the_label_leave_no_trace():
    at, voxels = atria.places(), LABEL().voxels.copy()
    ends = 39 * atria.VEINS["left"][0], 39 * atria.APPENDAGE
    for point in np.linspace(*ends, 20):
        voxels[np.linalg.norm(at - point, axis=3) < 3.2] = 4
    voxels[np.linalg.norm(at - (5, 0, -8), axis=3) < 5] = 0
    voxels[np.linalg.norm(at - (40, 40, -40), axis=3) < 5] = 4
    mesh = biatrial.meshes(None, LABEL().with_voxels(voxels))["LA"]
    assert_sound(mesh.points, mesh.triangles)


def test_remeshing_leaves_the_signal_handlers_alone():
    script = (
        "import biatrial, signal, sys; biatrial.meshes(None, sys.argv[1])\n"
        "try: signal.raise_signal(signal.SIGINT)\n"
        "except KeyboardInterrupt: print('caught')"
    )
    # A shell starts its background jobs with Ctrl-C ignored.
    script = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n" + script
    assert subprocess.check_output([sys.executable, "-c", script, label_file()]) == b"caught\n"


def test_a_mesh_that_the_scan_cuts_short_says_so(caplog):
    biatrial.meshes(None, LABEL().cropped(np.s_[:, :, 15:]))
    assert "ends where the scan does" in caplog.text


def test_a_cohort_is_a_table_with_its_own_columns_and_its_meshes(tmp_path):
    saved(atria.painted(LABEL(), atria.ring("left"), 20), tmp_path / "images/a.nii")
    saved(LABEL(), tmp_path / "labels/a.nii")
    table = 'id,patient,Age at Scan,BSA,label\na,McX,061,"2,0",redo\n'
    (tmp_path / "scans.csv").write_text(table)
    (row,) = biatrial.cohort(tmp_path, meshes=tmp_path / "meshes", presets=["3.3sd"])
    assert (row["patient"], row["Age at Scan"], row["label (scans.csv)"]) == ("McX", "061", "redo")
    assert row["LA body_ml_per_m2"] == pytest.approx(row["LA body_ml"] / 2, abs=0.001)
    assert (row["LA left gaps count"], row["RA fibrosis_percent"]) == (0, None)
    assert row["LA 3.3sd percent above mean + 3.3 SD"] > 5
    assert_sound(*read_carp(tmp_path / "meshes/a/LA")[:2], loops=5)


def test_real_atria_have_a_loop_at_the_valve_and_at_each_vein(real_data):
    for path in list(image_files(real_data / "atrial-masks").values())[::12]:
        for mesh in biatrial.meshes(None, path, "three-class").values():
            veins = set(mesh.tags.tolist()) & {21, 23, 25, 27, 6, 7}
            assert_sound(mesh.points, mesh.triangles, 1 + len(veins))
