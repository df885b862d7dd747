import json

import numpy as np
import pytest
from hypothesis import given, settings

from biatrial.anatomy.description import Anatomy, Opening, Part, Plane
from biatrial.anatomy.openings import describe
from biatrial.anatomy.parts import parts_of
from biatrial.evaluation.metrics import dice
from biatrial.simulation.drawing import tube
from biatrial.volumes.files import read_scan
from biatrial.volumes.grid import Grid
from biatrial.volumes.labels import read_label
from biatrial.volumes.resample import positions, resample
from biatrial.volumes.schemes import Scheme
from biatrial.volumes.structures import CAVITIES, Atrium
from biatrial.volumes.volume import LabelMap
from tests.shapes import ball
from tests.support import command, label_maps, saved, three_class, tilted, truth

GRID = Grid.centred((120, 100, 64), (1.25, 1.25, 2))
POINTS = positions(GRID).movedim(3, 0)
RADIUS = 27
COURSES = {
    Opening.LEFT_APPENDAGE: (-0.65, 0.5, 0.57),
    Opening.RIGHT_SUPERIOR_VEIN: (0.85, 0.1, 0.5),
    Opening.RIGHT_INFERIOR_VEIN: (0.8, -0.55, -0.25),
    Opening.LEFT_SUPERIOR_VEIN: (-0.5, -0.25, 0.83),
    Opening.LEFT_INFERIOR_VEIN: (-0.65, -0.75, 0.1),
}
MITRAL = Plane.at((-15, 11, -8), (-15, 11, -8), 18)


def left_atrium(length=15, courses=COURSES):
    """A ball with a flat valve, and tubes that stand out from it by `length`."""
    cavity = POINTS.norm(dim=0).numpy() < RADIUS
    for course in courses.values():
        course = np.divide(course, np.linalg.norm(course))
        along = np.tensordot(course, POINTS.numpy(), 1)
        cavity |= (tube(POINTS, [(0, 0, 0, 6), (*course * 99, 6)]).numpy() < 0) & (
            along < RADIUS + length
        )
    world = POINTS.numpy().T
    beyond = (MITRAL.height(world) > 0) & (np.linalg.norm(world, axis=3) < RADIUS)
    return LabelMap((cavity.T & ~beyond) * np.uint8(4), GRID.affine)


def test_each_opening_is_found_where_it_was_drawn():
    anatomy = describe(left_atrium())
    assert anatomy.openings.keys() == {*COURSES, Opening.MITRAL_VALVE}
    assert anatomy.ends.keys() == COURSES.keys() - {Opening.LEFT_APPENDAGE}
    for name, course in COURSES.items():
        ostium = anatomy.openings[name]
        assert np.dot(ostium.normal, course) > 0.95
        assert np.linalg.norm(ostium.centre) == pytest.approx(RADIUS + 1, abs=2)
        assert ostium.radius_mm == pytest.approx(6.5, abs=1.5)
    for end in anatomy.ends.values():
        assert np.linalg.norm(end.centre) == pytest.approx(RADIUS + 15, abs=1.5)
    valve = anatomy.openings[Opening.MITRAL_VALVE]
    assert np.dot(valve.normal, MITRAL.normal) > 0.99
    assert abs(MITRAL.height(valve.centre)) < 1
    assert valve.radius_mm == pytest.approx(18, abs=2.5)


def test_longer_veins_leave_the_body_as_it_was():
    short, long = ((parts_of(left_atrium(mm)).voxels == Part.LA_BODY).sum() for mm in (6, 30))
    assert long == pytest.approx(short, rel=0.005)


@pytest.mark.parametrize("absent", COURSES)
def test_an_absent_part_is_not_guessed(absent):
    others = {name: course for name, course in COURSES.items() if name != absent}
    assert describe(left_atrium(courses=others)).openings.keys() == {*others, Opening.MITRAL_VALVE}


def test_a_right_middle_vein_is_no_part_of_the_body():
    label = left_atrium(courses=COURSES | {"middle": (0.9, 0.35, -0.25)})
    bodies = [(parts_of(each).voxels == Part.LA_BODY).sum() for each in (label, left_atrium())]
    assert len(describe(label).accessory) == 1
    assert bodies[0] == pytest.approx(bodies[1], rel=0.005)


def test_a_ball_in_a_closed_wall_has_no_opening():
    assert describe(ball()) == Anatomy()


def test_the_grid_and_a_small_tilt_change_no_name():
    label = left_atrium()
    parts = parts_of(label)
    turned = parts_of(label.reoriented("SRA")).reoriented("LPS")
    assert np.array_equal(turned.voxels, parts.voxels)
    coarse = resample(label, label.grid.axial((0.8, 0.8, 4)))
    for other in (parts_of(tilted(label)), resample(parts_of(coarse), GRID)):
        assert min(dice(other.voxels == n, parts.voxels == n) for n in range(1, 7)) > 0.7


def test_parts_follow_an_opening_that_is_moved_or_removed_by_hand():
    label, name = left_atrium(), Opening.RIGHT_SUPERIOR_VEIN
    found = Anatomy.model_validate_json(describe(label).model_dump_json())
    assert found == describe(label)
    whole, shortened, removed = (
        (parts_of(label, found.with_opening(name, plane)).voxels == name.part).sum() * GRID.voxel_ml
        for plane in (found.openings[name], found.openings[name].moved(5), None)
    )
    assert whole - shortened == pytest.approx(np.pi * 6**2 * 5 / 1000, rel=0.2)
    assert removed == 0


@settings(max_examples=25)
@given(label_maps())
def test_any_labels_parts_fill_its_cavities_and_no_more(label):
    label = LabelMap(label.voxels, np.diag([4, 4, 4, 1]) @ label.affine)
    parts = parts_of(label).voxels
    assert np.array_equal(parts >= Part.RA_BODY, label.voxels == Atrium.RA.cavity)
    assert np.array_equal(parts > 0, np.isin(label.voxels, CAVITIES))


def test_the_command_writes_the_parts_and_prints_the_openings(tmp_path):
    source, out = saved(three_class(truth(0)), tmp_path / "label.nrrd"), tmp_path / "parts.nii.gz"
    result = command("parts", source, "--out", out, "--scheme", "three-class")
    written = read_scan(out)
    assert written.grid.matches(truth(0).grid)
    assert np.array_equal(written.voxels > 0, truth(0).voxels > 2)
    assert {Part.LA_BODY, Part.LEFT_APPENDAGE, Part.RA_BODY, Part.SVC} <= set(written.voxels.flat)
    assert {"mitral_valve", "tricuspid_valve"} <= json.loads(result.out)["openings"].keys()
    assert command("parts", source, "--out", source, "--scheme", "three-class").status == 2


def test_real_left_atria_are_divided_as_their_authors_did(real_data):
    scores = []
    for path in sorted((real_data / "la-parts").glob("*.nii.gz")):
        found, true = parts_of(read_label(path, Scheme.LEFT_ATRIUM)), read_scan(path)
        scores.append([dice(found.voxels == n, true.voxels == n) for n in range(1, 7)])
    body, *others = np.transpose(scores)
    assert body.min() >= 0.97
    assert np.min(others) > 0.5
    assert np.mean(others) >= 0.75
