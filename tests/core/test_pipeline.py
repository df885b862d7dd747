from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage

import biatrial
from benchmarks.data import has_landmarks, is_right
from biatrial.anatomy.description import VALVES
from biatrial.errors import NoAtriaError
from biatrial.evaluation.metrics import roughness, slices_with_holes
from biatrial.segmentation.batch import load_segmenter
from biatrial.segmentation.model import Model
from biatrial.segmentation.pipeline import Segmenter, network_input
from biatrial.volumes.files import read_scan
from biatrial.volumes.grid import Grid, bounding_box
from biatrial.volumes.morphology import distance_to
from biatrial.volumes.resample import resample
from biatrial.volumes.structures import WALLS, Atrium
from tests.support import dices, same, scan, scan_file, tilted, truth


def segment(volume):
    return load_segmenter(None, "cpu").segment(volume)


@pytest.fixture(scope="module")
def draft():
    return biatrial.segment(scan_file(0), device="cpu")


@pytest.fixture(scope="module")
def whole(real_data):
    return read_scan(real_data / "full-scan/lge.nii.gz")


def assert_is_anatomy(draft):
    label = draft.cropped(bounding_box(draft.voxels, 2)).reoriented("LPS")
    in_plane = ndimage.generate_binary_structure(2, 1)[..., None]
    for atrium, other in (tuple(Atrium), tuple(Atrium)[::-1]):
        cavity = label.voxels == atrium.cavity
        beside = label.voxels[ndimage.binary_dilation(cavity, in_plane) & ~cavity]
        assert ndimage.label(cavity)[1] == 1
        assert slices_with_holes(cavity) == 0
        assert roughness(cavity, label.grid) < 1.04
        assert other.cavity not in beside
        assert 0.7 < np.isin(beside, WALLS).mean() < 0.98
        assert distance_to(cavity, label.grid)[label.voxels == atrium.wall].max() < 5


def test_a_draft_is_close_to_the_truth_and_is_anatomy(draft):
    assert draft.grid.matches(scan(0).grid)
    assert (dices(draft, truth(0)) > (0.4, 0.4, 0.85, 0.85)).all()
    assert_is_anatomy(draft)


def test_a_drafts_valves_are_flat_and_open():
    made = load_segmenter(None, "cpu").draft(scan(0))
    assert made.warning is None
    for atrium, name in VALVES.items():
        valve, label = made.anatomy.openings[name], made.label
        wall, cavity = (
            valve.height(points)[valve.off_axis(points) < valve.radius_mm / 2]
            for value in atrium.value
            for points in [label.grid.to_world(np.argwhere(label.voxels == value))]
        )
        assert abs(cavity.max()) < 1.5, name
        assert (wall > 0).sum() * label.grid.voxel_ml < 0.02, name


def test_each_member_is_run_once_for_its_own_label_and_for_the_whole(draft, monkeypatch):
    segmenter, ran = load_segmenter(None, "cpu"), []
    run = segmenter.probabilities
    monkeypatch.setattr(segmenter, "probabilities", lambda *given: ran.append(1) or run(*given))
    together, alone = segmenter.segment_by_member(scan(0))
    assert len(ran) == len(segmenter.model.files)
    assert same(together, draft)
    only = replace(segmenter.model, members={"2d": segmenter.model.members["2d"]})
    assert same(alone["2d"], Segmenter(only, segmenter.device).segment(scan(0)))


@pytest.mark.parametrize("codes", ["RAS", "LPI", "PLS", "ASL"])
def test_the_order_of_the_voxels_changes_nothing(draft, codes):
    turned = scan(0).reoriented(codes)
    result = segment(turned)
    assert result.grid.matches(turned.grid)
    assert dices(result, draft).min() > 0.99


@pytest.mark.parametrize("offset", [-1000, 20_000])
@pytest.mark.parametrize("turned", [scan(0), tilted(scan(0), 0.7)], ids=["axial", "oblique"])
@pytest.mark.parametrize("spacing", [(0.9, 0.9, 2.5), (2.5, 2.5, 5)])
def test_what_lies_beyond_a_scan_is_dark_whatever_its_zero(turned, offset, spacing):
    grid = turned.grid.axial(spacing)
    grid = Grid(tuple(n + 5 for n in grid.shape), grid.affine)
    shifted = turned.with_voxels(turned.voxels + offset)
    assert (network_input(shifted, grid) - network_input(turned, grid)).abs().max() < 0.01


@pytest.mark.parametrize(("gain", "offset"), [(20, 0), (1e-6, 0), (3, -1000)])
def test_the_intensity_scale_changes_nothing(draft, gain, offset):
    result = segment(scan(0).with_voxels(scan(0).voxels * gain + offset))
    assert dices(result, draft).min() > 0.97


@pytest.mark.parametrize("spacing", [(1.4, 1.4, 1.4), (1.3, 1.3, 4), (0.5, 0.5, 1.25)])
def test_other_spacings_give_the_same_anatomy(draft, spacing):
    result = segment(resample(scan(0), scan(0).grid.axial(spacing)))
    assert dices(resample(result, draft.grid), draft)[2:].min() > 0.88
    assert_is_anatomy(result)


def test_steeply_oblique_slices_give_the_same_anatomy(draft):
    grid = Grid((230, 230, 40), tilted(scan(0), 0.6, 0, 0).affine)
    grid.affine[:3, 3] += scan(0).grid.corners.mean(0) - grid.corners.mean(0)
    result = segment(resample(scan(0), grid))
    assert dices(resample(result, draft.grid), draft)[2:].min() > 0.85


def test_a_scan_smaller_than_the_region_works(draft):
    box = draft.box[0], draft.box[1], slice(8, 30)
    assert dices(segment(scan(0).cropped(box)), truth(0).cropped(box))[2:].min() > 0.8


def test_atria_larger_than_the_region_are_not_cut_off(draft):
    model = Model.load()
    small = model.architecture.model_copy(update={"region": (64, 64, 12)})
    result = Segmenter(replace(model, architecture=small), torch.device("cpu")).segment(scan(0))
    assert dices(result, draft)[2:].min() > 0.93


@pytest.mark.parametrize("kind", ["zeros", "ones", "noise", "tiny"])
def test_a_scan_with_no_atria_gets_a_message(kind):
    shape = (3, 3, 2) if kind == "tiny" else scan().grid.shape
    voxels = np.random.default_rng(0).rayleigh(size=shape).astype(np.float32)
    voxels = {"zeros": voxels * 0, "ones": voxels * 0 + 7}.get(kind, voxels)
    with pytest.raises(NoAtriaError, match=r"phantom-1\.nii\.gz: no atria"):
        segment(scan().with_voxels(voxels))


def test_the_whole_real_scan(whole):
    label = segment(whole)
    assert is_right(label)
    assert_is_anatomy(label)
    for variant in (
        whole.reoriented("RAS"),
        whole.reoriented("SLP"),
        whole.with_voxels(whole.voxels * 20),
    ):
        assert dices(segment(variant), label).min() > 0.98


@pytest.mark.parametrize(("axis", "cause"), [(0, "left and right"), (2, "reverse order")])
def test_a_mirrored_real_scan_says_so(whole, real_data, axis, cause):
    for volume in (whole, read_scan(real_data / "biatrial/pool/images/MBAS_077.nii.gz")):
        mirrored = volume.with_voxels(np.flip(volume.voxels, axis))
        assert cause in load_segmenter(None, "cpu").draft(mirrored).warning


@pytest.mark.parametrize("shift", [(96, 0), (-96, 0), (0, 96), (-68, -68)])
def test_the_heart_may_be_60_mm_off_centre(whole, shift):
    label = segment(whole.with_voxels(ndimage.shift(whole.voxels, (*shift, 0), order=0)))
    assert has_landmarks(label, (*shift, 0))


@pytest.mark.parametrize("box", [np.s_[:200, :, :], np.s_[:, 430:, :]], ids=["arm", "back"])
def test_a_real_scan_cropped_away_from_the_heart_gets_a_message(whole, box):
    with pytest.raises(NoAtriaError):
        segment(whole.cropped(box))


@pytest.mark.gpu
def test_the_gpu_agrees_with_the_cpu_and_gives_its_memory_back(draft):
    assert dices(biatrial.segment(scan_file(0), device="cuda"), draft).min() > 0.95
    assert torch.cuda.memory_reserved() < 2**28
