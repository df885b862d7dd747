from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import biatrial
from biatrial.anatomy.description import Opening, Plane
from biatrial.editing import clicks, cuts, openings, slices, smoothing, wall
from biatrial.editing.canvas import Canvas
from biatrial.editing.problems import most_doubtful
from biatrial.editing.refine import refine
from biatrial.errors import BiatrialError
from biatrial.segmentation.batch import load_segmenter
from biatrial.volumes.files import read_scan
from biatrial.volumes.morphology import distance_to
from biatrial.volumes.structures import Atrium, Structure
from biatrial.volumes.volume import Scan
from tests.shapes import GRID, WORLD, at, ball, value_at
from tests.support import axis_codes, dices, same, scan, scan_file, truth

LA = Structure.LA_CAVITY
VALVE = Plane.at((25, 0, 0), (1, 0, 0), 15)
TOOLS = {
    "carry": lambda canvas, place: slices.carry(canvas, ball())[0],
    "follow": lambda canvas, place: wall.follow(canvas, ball()),
    "push out": lambda canvas, place: clicks.click(canvas, place + (6, 0, 0), LA, inside=True),
    "push in": lambda canvas, place: clicks.click(canvas, place * 0.7, LA, inside=False),
    "close": lambda canvas, place: wall.close_gap(canvas, place),
    "cut": lambda canvas, place: cuts.cut(canvas, [place * 0.8 + (0, d, 0) for d in (-12, 12)], 20),
    "opening": lambda canvas, place: openings.move(canvas, Atrium.LA, VALVE, VALVE.moved(-5)),
    "smooth": lambda canvas, place: smoothing.smooth(canvas, Atrium.LA),
    "rebuild": lambda canvas, place: wall.rebuild(canvas, Atrium.LA, 5),
}
ALL_OVER = ("smooth", "rebuild")


def painted(label, mask, value):
    return label.with_voxels(np.where(mask, np.uint8(value), label.voxels))


def seeing(label, blood):
    """A canvas on a noisy scan whose blood is three times as bright as the rest."""
    noise = np.random.default_rng(0).normal(0, 12, GRID.shape)
    return replace(Canvas.of(label), image=Scan(np.float32(50 + 100 * blood + noise), GRID.affine))


def slice_at(axis, mm):
    return Plane.at(np.eye(3)[axis] * mm, np.eye(3)[axis], 99)


@pytest.mark.parametrize("tool", TOOLS)
@settings(max_examples=4)
@given(st.sampled_from([-5, 0, 7.5]), st.sampled_from([0, 4]), axis_codes)
def test_a_tool_spares_what_was_drawn_and_stays_near_in_any_orientation(tool, z, value, codes):
    place = np.array([26, 3, z])
    drawn = at(place - (1, 0, 0), 4) & (WORLD[..., 2] == z)
    label = painted(ball(), drawn, value)
    label.voxels[at(place, 9) & ~drawn & (label.voxels == 2) & (tool == "close")] = 0
    result = TOOLS[tool](Canvas.of(label, drawn), place)

    changed = result.voxels != label.voxels
    assert changed.any()
    # A wall may follow a cavity into the place from which it was erased.
    assert set(result.voxels[changed & drawn]) == ({2} if (tool, value) == ("follow", 0) else set())
    assert tool in ALL_OVER or (distance_to(drawn, GRID)[changed] < 30).all()
    marks = label.with_voxels(drawn).reoriented(codes).voxels
    assert same(TOOLS[tool](Canvas.of(label.reoriented(codes), marks), place), result)


def test_push_grows_along_a_vein_and_adds_no_lung():
    vein = (np.hypot(WORLD[..., 1], WORLD[..., 2]) <= 5) & (WORLD[..., 0] > 0)
    scribble = [(x, 0, 0) for x in range(32, 42)]
    added = clicks.click(seeing(ball(), vein | at(0, 25)), scribble, LA, True).voxels == LA
    added &= ball().voxels != LA
    assert added[vein & (WORLD[..., 0] > 26) & (WORLD[..., 0] < 42)].mean() > 0.75
    assert distance_to(vein, GRID)[added].max() <= 1


def test_a_scribble_in_a_real_vein_adds_no_lung(real_data):
    whole = read_scan(real_data / "full-scan/lge.nii.gz")
    draft = biatrial.segment(real_data / "full-scan/lge.nii.gz")
    scribble = whole.grid.to_world(np.linspace((255, 379, 25), (240, 387, 25), 16))
    result = clicks.click(replace(Canvas.of(draft), image=whole), scribble, LA, True)
    added = whole.voxels[(result.voxels == LA) & (draft.voxels != LA)]
    assert len(added) * whole.grid.voxel_ml > 1
    assert (added < 0.4 * np.median(whole.voxels[draft.voxels == LA])).mean() < 0.01


def test_an_opening_that_is_dragged_out_takes_in_the_blood_and_one_dragged_in_cuts():
    blood = at(0, 25) | (np.hypot(WORLD[..., 1], WORLD[..., 2]) <= 7) & (WORLD[..., 0] > 0)
    end = Plane.at((24.5, 0, 0), (1, 0, 0), 7)
    longer = openings.move(seeing(ball(), blood), Atrium.LA, end, end.moved(12))
    assert [value_at(longer, (x, 0, 0)) for x in (26, 36, 37, 39)] == [4, 4, 0, 0]
    assert [value_at(longer, (33, y, 0)) for y in (6, 9, 13)] == [4, 2, 0]

    tilted = Plane.at((30.5, 0, 0), (1, 1, 0), 7)
    shorter = openings.move(seeing(longer, blood), Atrium.LA, end.moved(12), tilted)
    assert [value_at(shorter, (30, y, 0)) for y in (-4, 4)] == [4, 0]
    assert [value_at(shorter, (x, 0, 0)) for x in (-27, 0, 30, 32, 36)] == [2, 4, 4, 0, 0]


def test_a_vein_is_added_with_a_click_in_its_blood_and_its_end_can_be_closed():
    blood = at(0, 25) | (np.hypot(WORLD[..., 0], WORLD[..., 2]) <= 6) & (WORLD[..., 1] > 0)
    vein = Opening.LEFT_INFERIOR_VEIN
    added = openings.towards(ball(), vein, np.array([0, 37.5, 0]))
    assert added.ends[vein].normal == pytest.approx((0, 1, 0), abs=0.01)
    grown = openings.move(seeing(ball(), blood), Atrium.LA, added.openings[vein], added.ends[vein])
    assert [value_at(grown, (0, y, 0)) for y in (27, 37, 38)] == [4, 4, 0]
    closed = openings.close(Canvas.of(grown), Atrium.LA, added.ends[vein])
    assert [value_at(closed, (0, y, 0)) for y in (37, 38, 43)] == [4, 2, 0]


def test_next_problem_goes_to_a_bare_place_but_not_twice_nor_once_it_is_painted():
    bare = at((0, -26, 0), 10)
    canvas = seeing(painted(ball(), bare & (ball().voxels == 2), 0), at(0, 25))
    place, reason = most_doubtful(canvas, np.empty((0, 3)))
    assert np.linalg.norm(place - (0, -25, 0)) < 5
    assert "LA cavity is open" in reason
    for second in (
        most_doubtful(canvas, place[None]),
        most_doubtful(replace(canvas, drawn=bare), np.empty((0, 3))),
    ):
        assert np.linalg.norm(second[0] - place) > 15


@pytest.mark.parametrize("axis", range(3))
def test_a_correction_in_any_plane_is_carried_and_certifies_no_other(axis):
    towards = np.roll(np.eye(3)[axis], 1 if axis != 1 else -1)
    beside = np.eye(3)[axis] * 2.5
    drawn = at(towards * 24, 8) & (WORLD[..., axis] == 0)
    canvas = Canvas.of(painted(ball(), drawn, 4), drawn).with_planes([slice_at(axis, 0)])
    assert np.array_equal(canvas.right, WORLD[..., axis] == 0)
    result, reach = slices.carry(canvas, ball())
    assert [value_at(result, towards * 28 + beside * n) for n in (-1, 1, 5)] == [4, 4, 0]
    assert np.array_equal(result.voxels[canvas.right], canvas.label.voxels[canvas.right])
    assert not (reach & canvas.right).any()


def test_one_error_that_is_corrected_in_two_planes_is_moved_once():
    true = painted(ball(), at((20, 0, 0), 11), 4)
    drawn = (true.voxels != ball().voxels) & ((WORLD[..., 1] == 0) | (WORLD[..., 2] == 0))
    canvas = Canvas.of(painted(ball(), drawn, 4), drawn)
    errors = [
        np.count_nonzero((slices.carry(given, ball())[0].voxels == 4) != (true.voxels == 4))
        for planes in ([slice_at(2, 0)], [slice_at(2, 0), slice_at(1, 0)])
        for given in [canvas.with_planes(planes)]
    ]
    assert errors[1] < errors[0]


def test_interpolating_between_two_coronal_slices():
    drawn = at((24, 0, 0), 9) & (abs(WORLD[..., 1]) == 4)
    canvas = Canvas.of(painted(ball(), drawn, 4), drawn)
    result = slices.interpolate(canvas.with_planes([slice_at(1, -4), slice_at(1, 4)]))
    assert [value_at(result, (30, y, 0)) for y in (-6, 0, 6)] == [0, 4, 0]


def test_smoothing_takes_a_spur_off_and_leaves_the_size():
    spur = (WORLD[..., 0] > 0) & (WORLD[..., 0] < 33) & (abs(WORLD[..., 1:]) <= 1).all(3)
    result = smoothing.smooth(Canvas.of(painted(ball(), spur, 4)), Atrium.LA)
    assert [value_at(result, (x, 0, 0)) for x in (23, 27, 32)] == [4, 2, 0]
    assert result.volume_ml(LA) == pytest.approx(ball().volume_ml(LA), rel=0.02)


def test_a_rebuilt_wall_is_as_thick_as_asked_with_gaps_closed_and_the_valve_open():
    bare = (WORLD[..., 1] < -15) | at((0, 26, 0), 2.4)
    before = painted(ball(), bare & (ball().voxels == 2), 0)
    result = wall.rebuild(Canvas.of(before), Atrium.LA, 2)
    assert [value_at(result, (x, 0, 0)) for x in (25, 26, 27, 28)] == [4, 2, 2, 0]
    assert [value_at(result, (0, y, 0)) for y in (26, -26)] == [2, 0]


def test_refining_removes_much_of_the_error_between_corrected_slices(tmp_path):
    draft, true = biatrial.segment(scan_file(0)), truth(0)
    corrected = np.arange(true.grid.shape[2]) % 5 == 0
    label = draft.with_voxels(np.where(corrected, true.voxels, draft.voxels))
    canvas = Canvas.of(label, label.voxels != draft.voxels)
    refined = refine(canvas, draft, scan(0), load_segmenter(None, "cpu"), tmp_path)
    before, after = (
        1 - dices(*(each.with_voxels(each.voxels * ~corrected) for each in (result, true)))
        for result in (draft, refined)
    )
    assert after.sum() < 0.75 * before.sum()
    assert same(biatrial.segment(scan_file(0)), draft)


def test_refining_one_stroke_changes_nothing_far_from_it(tmp_path):
    draft = biatrial.segment(scan_file())
    drawn = np.zeros(draft.grid.shape, bool)
    i, j, k = np.argwhere(draft.voxels == 2)[draft.counts[2] // 2]
    drawn[i - 3 : i + 4, j - 3 : j + 4, k] = True
    canvas = Canvas.of(painted(draft, drawn, 4), drawn)
    refined = refine(canvas, draft, scan(), load_segmenter(None, "cpu"), tmp_path)
    assert 0 < distance_to(drawn, draft.grid)[refined.voxels != canvas.label.voxels].max() < 30


def test_the_wall_follows_the_cavity_in_and_out_and_stays_open_at_a_valve():
    before = painted(ball(), (WORLD[..., 1] < -15) & (ball().voxels == 2), 0)
    in_slice = WORLD[..., 2] == 0
    after = painted(before, (at((25, 0, 0), 6) | at((0, -25, 0), 5)) & in_slice, 4)
    after = painted(after, at((-27, 0, 0), 7) & in_slice & (before.voxels == 4), 0)
    result = wall.follow(Canvas.of(after), before)
    assert [value_at(result, (x, 0, 0)) for x in (31, 32, 34, 36)] == [4, 2, 2, 0]
    assert [value_at(result, (x, 0, 0)) for x in (-19, -21, -25, -27)] == [4, 2, 0, 0]
    assert value_at(result, (0, -32, 0)) == 0


@pytest.mark.parametrize(("tilt", "kept"), [(0, [0, 0]), (45, [4, 0]), (-45, [0, 4])])
def test_a_cut_at_an_angle(tilt, kept):
    result = cuts.cut(Canvas.of(ball()), [(15, -25, 0), (15, 25, 0)], tilt)
    assert [value_at(result, (18, 0, z)) for z in (7.5, -7.5)] == kept
    assert value_at(result, (0, 0, 0)) == 4


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda c: clicks.click(c, (0, 0, 500), LA, True), "outside the scan"),
        (lambda c: slices.carry(c, ball()), "Correct a slice"),
        (lambda c: c.with_planes([Plane.at((0, 0, 0), (1, 1, 0), 9)]), "must be axial"),
        (lambda c: openings.move(c, Atrium.RA, VALVE, VALVE), "no RA cavity"),
        (lambda c: openings.towards(c.label, Opening.MITRAL_VALVE, np.zeros(3)), "outside"),
        (slices.interpolate, "Correct two slices"),
        (lambda c: wall.close_gap(c, (0, 0, 0)), "no gap"),
        (lambda c: cuts.remove_island(c, (45, 45, 0)), "Nothing is labelled"),
        (lambda c: cuts.cut(c, [(40, 0, 0), (40, 9, 0)]), "crosses no cavity"),
        (lambda c: Canvas.of(c.label.with_voxels(c.label.voxels * 0)), "label is empty"),
    ],
)
def test_a_tool_that_has_nothing_to_do_says_why(use, message):
    with pytest.raises(BiatrialError, match=message):
        use(Canvas.of(ball()))
