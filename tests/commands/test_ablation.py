import json
from functools import cache

import numpy as np
import pytest

import biatrial
from benchmarks import atria, measures
from tests.support import command, renumbered, saved

LABEL = cache(atria.atrium)


def files(folder, name, image, label):
    return saved(image, folder / f"{name}.nii"), saved(label, folder / f"{name}-label.nii")


def gaps_in(folder, scar, label=None, **options):
    label = label or LABEL()
    return biatrial.measure(*files(folder, "a", atria.painted(label, scar, **options), label))["LA"]


@pytest.mark.parametrize(
    ("side", "at", "options"),
    [("right", 0, {}), ("left", 100, {"snr": 6}), ("right", 250, {"scar_level": 200, "snr": 10})],
)
def test_a_gap_of_a_tenth_of_a_ring(tmp_path, side, at, options):
    gaps = gaps_in(tmp_path, atria.ring(side, ((at, 36),)), **options)["gaps"][side]
    inner_edge_mm = 2 * np.pi * atria.RADIUS_MM * np.sin(np.radians(42))
    assert gaps["count"] == 1
    assert gaps["relative"] == pytest.approx(0.1, abs=0.02)
    assert gaps["length_mm"] == pytest.approx(inner_edge_mm / 10, abs=2)


def test_a_closed_ring_two_gaps_and_no_scar(tmp_path):
    scar = atria.ring("right") | atria.ring("left", ((90, 30), (270, 42)))
    gaps = gaps_in(tmp_path, scar, snr=10)["gaps"]
    assert gaps["right"] == {"count": 0, "length_mm": 0, "relative": 0}
    assert (gaps["left"]["count"], gaps["left"]["relative"]) == (2, pytest.approx(0.2, abs=0.03))
    for side in gaps_in(tmp_path, False)["gaps"].values():
        assert (side["count"], side["relative"]) == (1, pytest.approx(1))


def test_a_ring_around_one_vein_does_not_isolate_the_pair(tmp_path):
    upper = atria.VEINS["right"][0]
    gaps = gaps_in(tmp_path, atria.cap(upper, 24) & ~atria.cap(upper, 12))["gaps"]["right"]
    assert (gaps["count"], gaps["relative"] > 0.25) == (1, True)


def test_a_side_with_no_vein_has_no_gaps(tmp_path):
    at = atria.places()
    in_veins = atria.cap(atria.VEINS["right"].sum(0), 45) & (np.linalg.norm(at, axis=3) > 30)
    left = gaps_in(tmp_path, False, LABEL().with_voxels(LABEL().voxels * ~in_veins))
    assert (left["gaps"]["right"], left["gaps"]["left"]["count"]) == (None, 1)
    assert any("no right vein" in note for note in left["notes"])


def test_the_published_gaps(real_data):
    found = measures.measurement(measures.ablated_scan(1.4), measures.ablated()[0]).measures["LA"]
    assert found.gaps["right"].relative == pytest.approx(0.37, abs=0.1)
    assert found.gaps["left"].relative == pytest.approx(0.44, abs=0.1)
    assert found.gaps["left"].count == 2


@pytest.mark.parametrize("seed", range(2))
def test_a_lesion_on_a_warped_atrium_is_recovered(seed):
    true, found = measures.lesion_areas(seed)
    assert found == pytest.approx(true, rel=0.15)


def test_residual_fibrosis_is_what_dense_scar_does_not_cover(tmp_path):
    at = atria.warp(3)(atria.places())
    label, places = atria.atrium(at), ((0, 0, -1), (0.2, 1, 0.3))
    baseline = np.any([atria.cap(place, 25) for place in places], 0)
    before = files(tmp_path, "before", atria.painted(LABEL(), baseline, scar_level=129), LABEL())
    left_alone, ablated = atria.cap(places[0], 25, at), atria.cap(places[1], 35, at)
    image = atria.painted(label, left_alone | ablated, scar_level=np.where(ablated, 170, 129))
    after = files(tmp_path, "after", image, label)

    printed = command("compare", *before, *after, "--json", "--meshes", tmp_path).out
    left, right = json.loads(printed).values()
    assert left["residual_fibrosis_cm2"] == pytest.approx(left["baseline_fibrosis_cm2"] / 2, 0.2)
    assert left["new_scar_cm2"] > left["residual_fibrosis_cm2"] > 2
    assert left["registration_error_mm"] < 0.5
    assert (right["new_scar_cm2"], right["notes"][0].startswith("Before")) == (None, True)
    assert b"residual_fibrosis" in (tmp_path / "LA-change.vtk").read_bytes()

    empty = files(tmp_path, "empty", image, renumbered(label, [0, 0, 1, 0, 3]))
    text = command("compare", *before, *empty, "--scheme", "four-class").out
    assert "LA: After: With no cavity" in text
