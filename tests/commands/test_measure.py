import csv
import json
import math
import shutil
from functools import cache

import numpy as np
import pytest
from scipy import ndimage
from vtkmodules import vtkIOGeometry, vtkIOLegacy, vtkIOPLY
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkFiltersCore import vtkMassProperties

import biatrial
from biatrial.datasets.timepoints import paired_differences
from biatrial.errors import BiatrialError
from biatrial.measurement.choices import Preset
from biatrial.volumes.files import image_files
from biatrial.volumes.grid import Grid
from biatrial.volumes.resample import positions
from biatrial.volumes.volume import LabelMap, Scan
from tests.support import (
    SAMPLES,
    command,
    label_file,
    renumbered,
    saved,
    scan,
    scan_file,
    tilted,
    truth,
)

CENTRE = np.array([10.3, -20.1, 5.7])
RADII = np.array([32, 22, 26])
THICK = Scan(np.zeros((150, 150, 42)), Grid.centred((150, 150, 42), (0.625, 0.625, 2.5)).affine)
GRIDS = {
    "thick slices": THICK.grid,
    "isotropic": Grid.centred((80, 80, 80), (1.25, 1.25, 1.25)),
    "oblique": tilted(THICK, 0.4, 0.3, -0.25).grid,
}


@cache
def shapes(grid_name, radii, wall_mm):
    """An ellipsoidal LA, whose wall is scar within 60 degrees of the patient's right: a quarter."""
    grid = GRIDS[grid_name]
    affine = grid.affine + np.outer([*CENTRE.round(), 0], [0, 0, 0, 1])
    where = positions(Grid(grid.shape, affine)).numpy().transpose(2, 1, 0, 3) - CENTRE
    cavity, outer = (np.linalg.norm(where / np.add(radii, mm), axis=3) <= 1 for mm in (0, wall_mm))
    scar = outer & ~cavity & (where[..., 0] > np.linalg.norm(where, axis=3) / 2)
    image = 100 + 60 * scar + np.random.default_rng(0).normal(0, 2, grid.shape)
    label = np.where(cavity, 4, 2 * outer).astype(np.uint8)
    return Scan(image.astype(np.float32), affine), LabelMap(label, affine)


def measured(folder, image, label, **options):
    files = saved(image, folder / "scan.nii"), saved(label, folder / "label.nii")
    return biatrial.measure(*files, "four-class", **options)


@pytest.mark.parametrize("grid", GRIDS)
def test_an_ellipsoids_volume_and_diameters(tmp_path, grid):
    left = measured(tmp_path, *shapes(grid, tuple(RADII), 3))["LA"]
    assert left["cavity_ml"] == pytest.approx(4 / 3 * math.pi * RADII.prod() / 1000, rel=0.02)
    assert left["wall_ml"] == pytest.approx(
        4 / 3 * math.pi * ((RADII + 3).prod() - RADII.prod()) / 1000, rel=0.02
    )
    voxel = GRIDS[grid].spacing
    assert left["left_right_mm"] == pytest.approx(64, abs=voxel[0])
    assert left["anterior_posterior_mm"] == pytest.approx(44, abs=voxel[1])
    assert left["superior_inferior_mm"] == pytest.approx(52, abs=voxel[2])
    assert left["longest_diameter_mm"] == pytest.approx(64, abs=voxel[0])
    assert 85 < left["sphericity"] < 93
    assert not left["cut_off"]


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("wall_mm", [1.5, 3, 5])
def test_a_shells_thickness_and_its_scar(tmp_path, grid, wall_mm):
    left = measured(tmp_path, *shapes(grid, (25, 25, 25), wall_mm))["LA"]
    assert left["wall_thickness_mm"] == pytest.approx(wall_mm, abs=0.3)
    assert left["surface_cm2"] == pytest.approx(4 * math.pi * 2.5**2, rel=0.02)
    assert left["sphericity"] > 99
    assert len(left["enhancement"]) == 4
    for share in left["enhancement"]:
        assert share["percent"] == pytest.approx(25, abs=2), share
        assert "utah_stage" not in share
    assert left["fibrosis_percent"] == pytest.approx(25, abs=2)


def test_thresholds_can_be_set(tmp_path):
    left = measured(tmp_path, *shapes("isotropic", (25, 25, 25), 3), iir=1.9, sd=50)["LA"]
    assert {(s["threshold"], s["percent"]) for s in left["enhancement"]} == {(1.9, 0), (50, 0)}
    with pytest.raises(biatrial.BiatrialError, match="iir: Input should be greater"):
        biatrial.measure(scan_file(), label_file(), iir=0)


@pytest.mark.parametrize("codes", ["RAS", "ILP"])
def test_neither_orientation_nor_intensity_scale_matters(tmp_path, codes):
    brighter = scan().with_voxels(scan().voxels * 20).reoriented(codes)
    other = measured(tmp_path, brighter, truth().cropped(truth().box).reoriented("PSL"))
    for name, expected in biatrial.measure(scan_file(), label_file()).items():
        percents = [
            [s["percent"] for s in each.pop("enhancement")] for each in (other[name], expected)
        ]
        assert percents[0] == pytest.approx(percents[1], abs=0.05)
        for key in ("notes", "presets", "label"):
            assert other[name].pop(key) == expected.pop(key)
        for side, gaps in (expected.pop("gaps") or {}).items():
            assert other[name]["gaps"][side] == (gaps and pytest.approx(gaps, rel=1e-3))
        del other[name]["gaps"]
        expected["blood_mean"] *= 20
        expected["blood_sd"] *= 20
        assert other[name] == pytest.approx(expected, rel=1e-4)


def test_what_is_missing_is_empty_with_a_reason_and_what_is_cut_off_is_marked(tmp_path):
    box = np.s_[:, :, :16]
    result = measured(
        tmp_path, scan().cropped(box), renumbered(truth(), [0, 0, 0, 0, 4]).cropped(box)
    )
    assert (result["RA"]["cavity_ml"], result["RA"]["sphericity"]) == (None, None)
    assert "The label has no RA cavity." in result["RA"]["notes"]
    assert (result["LA"]["wall_ml"], result["LA"]["wall_thickness_mm"]) == (None, None)
    assert result["LA"]["cut_off"]
    assert {share["sampling"] for share in result["LA"]["enhancement"]} == {"projection"}

    for speck in (0, 4):
        voxels = np.zeros_like(truth().voxels)
        voxels[9, 9, 9] = speck
        path = saved(truth().with_voxels(voxels), tmp_path / "speck.nii")
        options = ("--scheme", "four-class", "--report", tmp_path / "report.html")
        assert command("measure", scan_file(), path, *options).status == 0


def test_every_percentage_says_whose_label_it_is(tmp_path, site):
    command("segment", scan_file(), "--out", tmp_path)
    site.submit("phantom-1", truth())
    for folder, origin in [
        (tmp_path, "draft"),
        (site.studies / "labels/final", "correction"),
        (SAMPLES / "labels", "unknown"),
    ]:
        result = json.loads(
            command("measure", scan_file(), folder / "phantom-1.nii.gz", "--json").out
        )
        assert {s["label"] for each in result.values() for s in each["enhancement"]} == {origin}


def test_vtk_finds_the_meshes_in_the_patients_place(tmp_path):
    image, label = shapes("oblique", tuple(RADII), 3)
    files = saved(image, tmp_path / "a.nii"), saved(label, tmp_path / "label.nii")
    assert command("measure", *files, "--meshes", tmp_path).status == 0
    readers = {
        "vtk": vtkIOLegacy.vtkPolyDataReader,
        "ply": vtkIOPLY.vtkPLYReader,
        "stl": vtkIOGeometry.vtkSTLReader,
    }
    for part, value in (("cavity", 4), ("wall", 2)):
        for suffix, kind in readers.items():
            reader, mass = kind(), vtkMassProperties()
            reader.SetFileName(str(tmp_path / f"a-LA-{part}.{suffix}"))
            mass.SetInputConnection(reader.GetOutputPort())
            mass.Update()
            assert reader.GetOutput().GetCenter() == pytest.approx(CENTRE * (-1, -1, 1), abs=1)
            assert mass.GetVolume() / 1000 == pytest.approx(label.volume_ml(value), rel=0.06)
            assert mass.GetVolumeProjected() > 0  # the normals point out
            if suffix == "vtk":
                values = reader.GetOutput().GetPointData()
                assert np.median(vtk_to_numpy(values.GetArray("thickness_mm"))) == pytest.approx(
                    3, 0.1
                )
                assert vtk_to_numpy(values.GetArray("iir")).max() == pytest.approx(1.6, abs=0.1)


def test_a_report_replaces_nothing_but_a_report(tmp_path):
    label = shutil.copy(label_file(), tmp_path)
    for target, status in ((tmp_path / "r.html", 0), (tmp_path / "r.html", 0), (label, 2)):
        assert command("measure", scan_file(), label, "--report", target).status == status


def rows_of(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_a_cohort_has_a_row_for_every_scan_and_its_names_stay_text(tmp_path):
    for name, label in {"=cmd()": truth(), "broken": truth(0)}.items():
        saved(scan(), tmp_path / f"images/{name}.nii")
        saved(label, tmp_path / f"labels/{name}.nii")
    (tmp_path / "scans.csv").write_text("id,patient,site\n=cmd(),p1,north\n")
    assert command("cohort", tmp_path, "--out", tmp_path / "all.csv").status == 2
    good, bad = rows_of(tmp_path / "all.csv")
    assert (good["id"], good["patient"], good["site"]) == ("'=cmd()", "p1", "north")
    assert float(good["RA cavity_ml"]) == pytest.approx(truth().volume_ml(3), abs=0.001)
    assert float(good["LA percent above IIR 1.2 by voxel"]) > 0
    assert (bad["RA cavity_ml"], "label's grid" in bad["error"]) == ("", True)


def test_expert_masks_have_the_sizes_of_atria(real_data):
    for path in list(image_files(real_data / "atrial-masks").values())[::6]:
        for measures in biatrial.measure(None, path, "three-class").values():
            assert 30 < measures["cavity_ml"] < 300
            assert 1 < measures["wall_thickness_mm"] < 4
            assert 55 < measures["sphericity"] < 95


def test_time_points_give_paired_differences(tmp_path):
    table = ["id,patient,Timepoint"]
    for name, patient, when, side in [
        ("a", "P1", "1 year", 30), ("b", "p1", "Pre-ablation", 20), ("c", "P1", "3 months", 25),
        ("d", "P2", "10", 20), ("e", "P2", "9", 10), ("f", "P3", "pre", 20),
    ]:  # fmt: skip
        cube = np.pad(np.full((side, 10, 10), 4, np.uint8), 2)
        saved(LabelMap(cube, np.eye(4)), tmp_path / f"labels/{name}.nii")
        table.append(f"{name},{patient},{when}")
    (tmp_path / "scans.csv").write_text("\n".join(table))
    assert command("cohort", tmp_path, "--out", tmp_path / "all.csv").status == 0
    pairs = rows_of(tmp_path / "all-differences.csv")
    assert [(r["from id"], r["to"], float(r["LA cavity_ml"])) for r in pairs] == [
        ("b", "3 months", 0.5),
        ("b", "1 year", 1),
        ("e", "10", 1),
    ]


def paired(*visits):
    rows = [dict(zip(("patient", "site", "timepoint"), each, strict=True)) for each in visits]
    rows.insert(0, {"patient": "with no row in scans.csv", "site": "N"})
    return [(row["from"], row["to"], row["to site"]) for row in paired_differences(rows)]


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ("31/03/2026", "02/01/2027"), ("3/31/26", "1/2/27"), ("11/03/2026", "02/01/2027"),
        ("31.3.2026", "2.1.2027"), ("31-Mar-26", "2-Apr-26"), ("2026-03-31", "2027-01-02"),
    ],
)  # fmt: skip
def test_time_points_that_are_dates_are_in_order_however_they_are_saved(first, later):
    assert paired(("1", "N", later), ("1", "N", first)) == [(first, later, "N")]


def test_dates_that_could_be_in_either_order_are_settled_by_the_others_or_refused():
    visits = [("1", "N", "02/06/2026"), ("1", "N", "05/03/2026")]
    with pytest.raises(BiatrialError, match="Write dates as"):
        paired(*visits)
    assert paired(*visits, ("2", "N", "31/03/2026"))[0][0] == "05/03/2026"
    assert paired(*visits, ("2", "N", "03/31/2026"))[0][0] == "02/06/2026"


def test_two_sites_patients_with_one_id_are_not_paired_but_one_who_moved_is():
    namesakes = [("1", site, when) for site in "NS" for when in ("pre", "post")]
    assert paired(*namesakes) == [("pre", "post", "N"), ("pre", "post", "S")]
    assert paired(("1", "N", "pre"), ("1", "S", "post")) == [("pre", "post", "S")]


@pytest.mark.parametrize("seed", [7, 9, 17])
def test_a_label_that_is_no_atrium_breaks_nothing(tmp_path, seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers([4, 4, 1], [60, 60, 24])
    affine = np.diag([*rng.uniform(0.7, 2, 2), rng.uniform(1, 6), 1])
    clouds = ndimage.gaussian_filter(rng.normal(size=shape), rng.uniform(0.3, 6))
    levels = np.digitize(clouds, np.quantile(clouds, np.sort(rng.uniform(0, 1, 4))))
    label = LabelMap(np.array([3, 1, 0, 2, 4], np.uint8)[levels], affine)
    image = Scan(rng.normal(100, 5, shape).astype(np.float32), affine)
    files = saved(image, tmp_path / "scan.nii"), saved(label, tmp_path / "label.nii")
    options = [word for preset in Preset for word in ("--preset", preset)]
    options += ["--scheme", "four-class", "--meshes", tmp_path, "--report", tmp_path / "r.html"]
    outcome = command("measure", *files, *options, "--json")
    assert (outcome.status, "NaN" in outcome.out) == (0, False)
