import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import biatrial
from biatrial.editing import clicks, cuts, slices, wall
from biatrial.editing.canvas import Canvas
from biatrial.editing.refine import refine
from biatrial.errors import BiatrialError
from biatrial.segmentation.batch import load_segmenter
from biatrial.volumes.morphology import distance_to
from biatrial.volumes.structures import Structure
from tests.shapes import GRID, WORLD, at, ball, value_at
from tests.support import axis_codes, dices, same, scan, scan_file, truth

LA = Structure.LA_CAVITY
TOOLS = {
    "carry": lambda canvas, place: slices.carry(canvas, ball())[0],
    "follow": lambda canvas, place: wall.follow(canvas, ball()),
    "push out": lambda canvas, place: clicks.click(canvas, place + (3, 0, 0), LA, inside=True),
    "push in": lambda canvas, place: clicks.click(canvas, place * 0.7, LA, inside=False),
    "close": lambda canvas, place: wall.close_gap(canvas, place),
    "cut": lambda canvas, place: cuts.cut(canvas, [place * 0.8 + (0, d, 0) for d in (-12, 12)], 20),
}


def painted(label, mask, value):
    return label.with_voxels(np.where(mask, np.uint8(value), label.voxels))


@pytest.mark.parametrize("tool", TOOLS)
@settings(max_examples=6)
@given(st.sampled_from([-5, 0, 7.5]), st.sampled_from([0, 4]), axis_codes)
def test_a_tool_spares_what_was_drawn_and_stays_near_in_any_orientation(tool, z, value, codes):
    place = np.array([26, 3, z])
    drawn = at(place - (1, 0, 0), 4) & (WORLD[..., 2] == z)
    label = painted(ball(), drawn, value)
    label.voxels[at(place, 9) & ~drawn & (label.voxels == 2) & (tool == "close")] = 0
    result = TOOLS[tool](Canvas.of(label, drawn), place)

    changed = result.voxels != label.voxels
    assert changed.any() or tool in ("follow", "push out")
    assert not (changed & drawn).any()
    assert (distance_to(drawn, GRID)[changed] < 30).all()
    marks = label.with_voxels(drawn).reoriented(codes).voxels
    assert same(TOOLS[tool](Canvas.of(label.reoriented(codes), marks), place), result)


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
