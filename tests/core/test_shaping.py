"""Shaping a draft, from evidence whose right answer is known."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from biatrial.anatomy.description import Opening
from biatrial.anatomy.openings import describe
from biatrial.anatomy.parts import parts_of
from biatrial.anatomy.protocol import Convention, Protocol
from biatrial.anatomy.shaping import Evidence, shaped
from biatrial.anatomy.walls import thickness_of, with_walls
from biatrial.simulation.rng import Rng
from biatrial.volumes.grid import Grid
from biatrial.volumes.morphology import grown_in_plane
from biatrial.volumes.resample import positions
from biatrial.volumes.structures import CAVITIES, Atrium
from biatrial.volumes.volume import LabelMap
from tests.core.test_anatomy import GRID, MITRAL, POINTS, RADIUS, left_atrium
from tests.support import label_maps

WORLD = POINTS.numpy().T
FROM_MIDDLE = np.linalg.norm(WORLD, axis=3)


def drafted(cavity=None, gap=np.False_, **convention):
    """From networks that see a 3 mm wall but at the valve, in a scan that shows 30 mm of vein."""
    label = left_atrium()
    whole = label.voxels > 0
    wall = grown_in_plane(whole, GRID, 3) & ~whole & ~gap
    wall &= (MITRAL.height(WORLD) < 0) | (FROM_MIDDLE > RADIUS + 2)
    lead = np.where(whole if cavity is None else cavity, 1, -1).astype("f4")
    noise = np.random.default_rng(0).normal(0, 0.02, GRID.shape)
    image = (left_atrium(30).voxels / 4 + noise).astype("f4")
    own = label.with_voxels(label.voxels + np.uint8(2) * wall)
    evidence = Evidence(GRID, {Atrium.RA: lead * 0 - 1, Atrium.LA: lead}, wall * 1.0, image, own)
    return shaped(evidence, Protocol(LA=Convention(**convention)))


@given(label_maps(), st.floats(0, 7))
def test_growing_in_plane_is_a_distance_in_each_slice(label, mm):
    mask = (label.voxels == 1) & (np.roll(label.voxels, 1) == 2)
    spacing = label.grid.spacing * (1, 1, 1000)
    expected = (ndimage.distance_transform_edt(~mask, spacing) <= mm + 1e-6) & mask.any()
    assert np.array_equal(grown_in_plane(mask, label.grid, mm), expected)


def test_holes_and_strays_go_and_a_small_gap_in_the_wall_is_closed():
    def spot(place, mm):
        return np.linalg.norm(WORLD - place, axis=3) < mm

    flawed = (left_atrium().voxels > 0) & ~spot((5, 5, 0), 6) | spot((50, 40, -40), 8)
    mended = drafted(flawed, gap=spot((0, -RADIUS - 1.5, 0), 2.2), wall_mm=3)
    assert np.array_equal(mended.voxels, drafted(wall_mm=3).voxels)


@pytest.mark.parametrize(("asked", "drawn"), [(None, 3), (2, 2), (5, 5)])
def test_the_wall_is_as_thick_as_the_protocol_or_else_the_networks_say(asked, drawn):
    assert thickness_of(drafted(wall_mm=asked), Atrium.LA) == pytest.approx(drawn, abs=0.4)


@pytest.mark.parametrize("mm", [-4, 0, 5])
def test_the_valve_is_where_the_protocol_puts_it(mm):
    points = WORLD[drafted(valve_mm=mm).voxels > 0]
    on_axis = points[MITRAL.off_axis(points) < 8]
    assert MITRAL.height(on_axis).max() == pytest.approx(-mm, abs=1.3)


@pytest.mark.parametrize(("asked", "drawn"), [(6, 6), (24, 24), (40, 29)])
def test_veins_reach_as_far_as_the_protocol_says_and_the_scan_shows(asked, drawn):
    anatomy = describe(drafted(reach_mm=asked))
    ends = [np.linalg.norm(end.centre) - RADIUS - 1 for end in anatomy.ends.values()]
    assert ends == pytest.approx([drawn] * 4, abs=3.5)
    assert Opening.LEFT_APPENDAGE in anatomy.openings


@settings(max_examples=12)
@given(st.integers(0, 999), st.floats(-0.5, 1), st.sampled_from([(2, 2, 2.5), (1.5, 3, 6)]))
def test_any_lumpy_evidence_gives_whole_cavities_with_parts(seed, level, spacing):
    grid, rng = Grid.centred((44, 40, 20), spacing), Rng(seed)
    right, left, wall = (rng.field((20, 40, 44), (7, 8, 9)).numpy().T - level for _ in range(3))
    lead = {Atrium.RA: np.minimum(right, right - left), Atrium.LA: np.minimum(left, left - right)}
    own = LabelMap((lead[Atrium.LA] > 0) * np.uint8(4), grid.affine)
    convention = Convention(wall_mm=3, valve_mm=seed % 9 - 4, reach_mm=seed % 20)
    label = shaped(
        Evidence(grid, lead, wall.clip(0, 1), left, own), Protocol(RA=convention, LA=convention)
    )
    assert all(ndimage.label(label.voxels == cavity)[1] <= 1 for cavity in CAVITIES)
    assert np.array_equal(parts_of(label).voxels > 0, label.voxels > 2)


@pytest.mark.parametrize("pixel_mm", [0.5, 0.625, 0.9, 1, 1.25, 1.3, 1.4])
@pytest.mark.parametrize("wall_mm", [2.8, 3.8])
def test_a_wall_is_as_thick_as_asked_whatever_the_pixels(pixel_mm, wall_mm):
    grid = Grid.centred((150, 150, 2), (pixel_mm, pixel_mm, 2.5))
    cavity = np.linalg.norm(positions(grid).numpy()[..., :2], axis=3).T < 25
    nowhere, label = cavity & False, LabelMap(cavity * np.uint8(4), grid.affine)
    cavities = {Atrium.RA: nowhere, Atrium.LA: cavity}
    protocol = Protocol(LA=Convention(wall_mm=wall_mm))
    walled = with_walls(cavities, nowhere, nowhere, grid, protocol, label).voxels[..., 0] > 0
    inner, outer = (np.sqrt(each.sum() / np.pi) * pixel_mm for each in (cavity[..., 0], walled))
    assert outer - inner == pytest.approx(wall_mm, abs=0.3)
