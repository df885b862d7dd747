import json
from functools import cache

import nibabel
import numpy as np
import pytest
from scipy import ndimage

import biatrial
from benchmarks import atria, measures
from biatrial.anatomy.parts import parts_of
from biatrial.measurement.measurement import Measurement
from biatrial.measurement.thresholds import Thresholds
from biatrial.volumes.labels import read_label
from biatrial.volumes.origin import Origin
from biatrial.volumes.structures import Atrium
from tests.support import command, label_file, renumbered, saved, scan, scan_file, truth

LABEL = cache(atria.atrium)
PATCH = cache(lambda: atria.cap((0, -0.5, -1), 42))


@cache
def body_wall():
    """The phantom's wall, short of its tubes."""
    tubes = [atria.cap(d, 15) for d in (*np.concatenate([*atria.VEINS.values()]), atria.APPENDAGE)]
    return (LABEL().voxels == 2) & ~np.any(tubes, 0)


def reading(image, label):
    return measures.measurement(image, label).readings[Atrium.LA]


def files(folder, image, label=None):
    return saved(image, folder / "scan.nii"), saved(label or LABEL(), folder / "label.nii")


@pytest.mark.parametrize("grain_mm", [0, 1, 1.5])
def test_noise_is_not_fibrosis_and_does_not_hide_it(grain_mm):
    assert measures.percent(atria.painted(LABEL(), False, 6, grain_mm), LABEL()) < 2
    found = reading(atria.painted(LABEL(), PATCH(), 6, grain_mm), LABEL())
    true = 100 * PATCH()[body_wall()].mean()
    assert true == pytest.approx(15, abs=1)
    assert found.fibrosis.percent == pytest.approx(true, abs=3)
    assert found.fibrosis.interval[0] - 1 < true < found.fibrosis.interval[1] + 1
    assert found.pool.snr == pytest.approx(6, rel=0.1)


def test_the_figure_comes_with_its_blood_its_area_and_its_mask(tmp_path):
    image = atria.painted(LABEL(), PATCH(), 8).reoriented("SRA")
    paths, mask = files(tmp_path, image), tmp_path / "scar.nii.gz"
    left = json.loads(command("measure", *paths, "--json", "--scar", mask).out)["LA"]
    assert (left["blood_mean"], left["blood_sd"]) == pytest.approx((100, 12.5), rel=0.02)
    assert left["fibrosis_low_percent"] < left["fibrosis_percent"] < left["fibrosis_high_percent"]
    cap_cm2 = 2 * np.pi * 3**2 * (1 - np.cos(np.radians(42)))
    assert left["scar_cm2"] == pytest.approx(cap_cm2, rel=0.08)
    assert any("noise inflates" in note for note in left["notes"])

    written = nibabel.load(mask)
    assert written.affine == pytest.approx(image.affine)
    true = LABEL().with_voxels(LABEL().voxels * (PATCH() & body_wall())).reoriented("SRA").voxels
    assert np.count_nonzero(written.get_fdata() != true) < 0.08 * np.count_nonzero(true)
    for target, status in ((mask, 0), (paths[1], 2), (tmp_path / "scar.png", 2)):
        assert command("measure", *paths, "--scar", target).status == status
    refused = command("measure", paths[1], "--scar", tmp_path / "other.nii")
    assert (refused.status, "needs the scan" in refused.err) == (2, True)


def test_veins_count_in_neither_the_figure_nor_the_body(tmp_path):
    results = []
    for label in (LABEL(), atria.atrium(vein_mm=22)):
        in_tubes = np.linalg.norm(atria.places(), axis=3) > atria.RADIUS_MM + 6
        results.append(biatrial.measure(*files(tmp_path, atria.painted(label, in_tubes), label)))
    short, long = (each["LA"] for each in results)
    assert long["fibrosis_percent"] < 0.5 < 10 < long["enhancement"][0]["percent"]
    assert long["cavity_ml"] > short["cavity_ml"] + 2
    cut = atria.RADIUS_MM - atria.VALVE_MM
    ball = np.pi * (4 * atria.RADIUS_MM**3 - cut**2 * (3 * atria.RADIUS_MM - cut)) / 3000
    for each in (short, long):
        assert each["body_ml"] == pytest.approx(ball, rel=0.025)
        assert each["body_longest_diameter_mm"] == pytest.approx(2 * atria.RADIUS_MM, abs=2.5)
        assert each["body_sphericity"] > 95 > 90 > each["sphericity"]


def test_storage_shading_and_noise_do_not_move_the_figure():
    own = measures.percent(scan(), truth())
    assert own > 5
    for name, variant in measures.variants(scan(), truth()).items():
        assert measures.percent(variant, truth()) == pytest.approx(own, abs=2), name


def test_an_offset_is_taken_out_of_every_percentage_and_said(tmp_path):
    plain = biatrial.measure(scan_file(), label_file())["RA"]
    stored = saved(scan().with_voxels(scan().voxels * 8 + 2048), tmp_path / "scan.nii")
    found = biatrial.measure(stored, label_file())["RA"]
    for one, other in zip(plain["enhancement"], found["enhancement"], strict=True):
        assert one["percent"] == pytest.approx(other["percent"], abs=1.5)
    assert any("offset of 20" in note for note in found["notes"])
    assert not any("offset" in note for note in plain["notes"])


@pytest.mark.parametrize("around", [0, 70, 90, 100])
def test_blank_surroundings_are_no_offset(around):
    image = atria.painted(LABEL(), PATCH(), 6, 1)
    found = reading(
        image.with_voxels(image.voxels + (around - 30) * (LABEL().voxels == 0)), LABEL()
    )
    assert (found.pool.zero, found.fibrosis.percent) == (0, pytest.approx(15, abs=3))


def test_psir_is_measured_when_signed_and_declined_when_its_zero_is_lost():
    """Its lungs have a random sign, so its values have no floor."""
    voxels = scan().voxels
    lungs = ndimage.uniform_filter(voxels, 3) < 0.3 * voxels[truth().voxels == 4].mean()
    signed = np.where(lungs, np.random.default_rng(0).normal(0, 30, lungs.shape), voxels)
    signed = scan().with_voxels(signed.astype(np.float32))
    own = measures.percent(scan(), truth())
    assert measures.percent(signed, truth()) == pytest.approx(own, abs=1)
    unsigned = reading(signed.with_voxels(signed.voxels * 8 + 2048), truth())
    assert (unsigned.fibrosis, "unsigned PSIR" in unsigned.notes[0]) == (None, True)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda v: v + np.random.default_rng(0).normal(0, 45, v.shape), "told from noise"),
        (lambda v: 0 * v, "not above zero"),
        (lambda v: -v, "not above zero"),
    ],
)
def test_what_a_scan_cannot_support_is_null_with_the_reason(tmp_path, change, reason):
    image = atria.painted(LABEL(), PATCH())
    paths = files(tmp_path, image.with_voxels(change(image.voxels).astype(np.float32)))
    left = biatrial.measure(*paths)["LA"]
    assert (left["fibrosis_percent"], left["scar_cm2"], left["gaps"]["left"]) == (None,) * 3
    assert any(reason in note for note in left["notes"])
    assert left["body_ml"] > 100


def test_a_cavity_alone_is_given_a_wall():
    found = reading(atria.painted(LABEL(), PATCH(), 10), renumbered(LABEL(), [0, 0, 0, 0, 4]))
    assert found.fibrosis.percent == pytest.approx(15, abs=3)
    assert "For want of a wall" in found.notes[0]


def test_a_draft_says_so_and_has_no_thickness(tmp_path):
    command("segment", scan_file(), "--out", tmp_path)
    in_memory = biatrial.measure(scan_file(), biatrial.segment(scan_file()))
    from_file = biatrial.measure(scan_file(), tmp_path / "phantom-1.nii.gz")
    for name, each in in_memory.items():
        assert (each["label"], each["wall_thickness_mm"]) == ("draft", None)
        assert any("Fibrosis is from a draft" in note for note in each["notes"])
        assert each["fibrosis_percent"] == pytest.approx(from_file[name]["fibrosis_percent"])
        assert each["notes"] == from_file[name]["notes"]


def test_a_correction_whose_wall_was_generated_has_no_thickness():
    options = None, read_label(label_file()), Origin.CORRECTION, Thresholds()
    for drawn in (True, False):
        left = Measurement.of("", *options, wall_drawn=drawn).measures["LA"]
        assert (left.wall_thickness_mm is not None) == drawn


def test_a_real_scan_and_its_shaded_or_offset_copies_agree(real_data):
    plain, shaded, label = measures.carma()
    own = measures.percent(plain, label)
    assert own > 5
    for copy in (shaded, plain.with_voxels(plain.voxels * 8 + 2048)):
        assert measures.percent(copy, label) == pytest.approx(own, abs=1)


@cache
def by_presets():
    """A wall whose brightness varies smoothly, so that every threshold cuts it somewhere."""
    image = atria.painted(LABEL(), snr=12)
    brighter = 45 * (1 + atria.places() @ (0.2, -0.5, -0.8) / 30) * (LABEL().voxels == 2)
    image = image.with_voxels((image.voxels + brighter).astype(np.float32))
    thresholds = Thresholds.parse(presets=["khurram", "benito", "3.3sd", "cemrg"])
    found = Measurement.of("", image, LABEL(), Origin.UNKNOWN, thresholds)
    deep = ndimage.distance_transform_edt(LABEL().voxels == 4, atria.GRID.spacing) > 3
    return image, image.voxels[deep], found.measures["LA"].presets, found.chambers[Atrium.LA].mesh


def percents(ratios, *levels):
    return {f"IIR {level}": 100 * np.mean(np.array(ratios) > level) for level in levels}


def test_khurram_averages_twenty_sectors_of_each_slice():
    image, blood, found, _ = by_presets()
    means, body = [], body_wall() | (parts_of(LABEL()).voxels == 1)
    for k in np.flatnonzero(body_wall().any((0, 1))):
        where = np.argwhere(body_wall()[..., k])
        x, y = (where - np.argwhere(body[..., k]).mean(0)).T
        sector = np.degrees(np.arctan2(y, x)) % 360 // 18
        means += [image.voxels[*where[sector == n].T, k].mean() for n in set(sector)]
    assert found["khurram"] == pytest.approx(percents(means / blood.mean(), 0.97, 1.61), abs=1.5)


def test_benito_samples_the_middle_of_the_wall():
    image, blood, found, _ = by_presets()
    outward = atria.unit(np.random.default_rng(0).normal(size=(20000, 3)))
    where = atria.GRID.to_indices(outward * (atria.RADIUS_MM + atria.WALL_MM / 2)).T
    tubes = np.r_[*atria.VEINS.values(), [atria.APPENDAGE]]
    on_body = (outward @ atria.VALVE < 0.68) & ((outward @ tubes.T).max(1) < np.cos(0.24))
    middle = ndimage.map_coordinates(image.voxels, where[:, on_body], order=1)
    assert found["benito"] == pytest.approx(percents(middle / blood.mean(), 1.2, 1.32), abs=3)


def test_the_sd_preset_counts_voxels_above_the_blood():
    image, blood, found, _ = by_presets()
    expected = 100 * np.mean(image.voxels[body_wall()] > blood.mean() + 3.3 * blood.std())
    assert found["3.3sd"] == {"mean + 3.3 SD": pytest.approx(expected, abs=1.5)}


def test_cemrg_takes_the_maximum_of_a_block_at_each_step():
    image, _, found, mesh = by_presets()
    to_cubes = np.array([1, 1, 2.5])
    at = np.indices((112, 112, 118)) / to_cubes[:, None, None, None]
    cubes = ndimage.map_coordinates(image.voxels, at, order=3, mode="nearest")
    cavity = ndimage.map_coordinates(LABEL().voxels, at, order=0, mode="nearest") == 4
    blood = cubes[ndimage.distance_transform_edt(cavity) > 3]
    maxima = []
    for corners in mesh.vertices[mesh.triangles[::3]]:
        if np.linalg.norm(corners, axis=1).max() < atria.RADIUS_MM + 1:
            a, b, c = atria.GRID.to_indices(corners) * to_cubes
            centre, normal = np.rint([a, b, c]).mean(0), atria.unit(np.cross(b - a, c - a))
            steps = (np.floor(centre + step * normal).astype(int) for step in range(-1, 4))
            blocks = (cubes[i - 1 : i + 2, j - 1 : j + 2, k - 1 : k + 2] for i, j, k in steps)
            maxima.append(max(block.max() for block in blocks))
    expected = percents(maxima / blood.mean(), 0.97, 1.2, 1.32)
    expected["mean + 3.3 SD"] = 100 * np.mean(maxima > blood.mean() + 3.3 * blood.std())
    assert found["cemrg"] == pytest.approx(expected, abs=1.5)


def test_the_ra_has_thresholds_of_its_own_against_the_las_blood(tmp_path):
    image = np.array([125, 125, 125, 125, 100], np.float32)[truth().voxels]
    path = saved(scan().with_voxels(image), tmp_path / "scan.nii")
    options = "--preset", "gunturiz", "--preset", "3.3SD", "--json"
    found = json.loads(command("measure", path, label_file(), *options).out)
    assert list(found["LA"]["presets"]) == ["3.3sd"]
    expected = {"IIR 1.21": 100, "IIR 1.29": 0}
    assert found["RA"]["presets"]["gunturiz"] == pytest.approx(expected, abs=2)
    with pytest.raises(biatrial.BiatrialError, match="'khurram', 'benito'"):
        biatrial.measure(path, label_file(), presets=["utah"])
