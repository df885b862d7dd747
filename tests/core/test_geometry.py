import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from nibabel import affines
from scipy import ndimage

from biatrial.errors import GridMismatchError
from biatrial.volumes.grid import Grid
from biatrial.volumes.resample import positions, resample
from biatrial.volumes.rle import cropped_from_rle, from_rle, to_rle
from biatrial.volumes.structures import Structure
from biatrial.volumes.volume import LabelMap, Scan
from tests.support import axis_codes, label_maps, same


@given(label_maps(), axis_codes)
def test_reorienting_moves_no_voxel(label, codes):
    turned = label.reoriented(codes)
    assert turned.grid.axis_codes == codes
    assert turned.centre() == pytest.approx(label.centre())
    assert turned.digest() == label.digest()
    for structure in Structure:
        assert turned.volume_ml(structure) == pytest.approx(label.volume_ml(structure))


@given(label_maps(), axis_codes, st.integers(0, 2))
def test_a_cropped_and_reoriented_label_goes_back_in_its_place(label, codes, axis):
    box = tuple(slice(1, None) if n == axis else slice(None) for n in range(3))
    expected = np.zeros_like(label.voxels)
    expected[box] = label.voxels[box]
    placed = label.cropped(box).reoriented(codes).placed_on(label.grid)
    assert np.array_equal(placed.voxels, expected)


@given(label_maps(), st.sampled_from([(1.2, 0), (1, 0.4), (1, 1)]))
def test_a_label_on_another_lattice_or_beyond_the_scan_is_refused(label, change):
    scale, shift = change
    affine = label.affine @ np.array(
        [[scale, 0, 0, shift], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    )
    with pytest.raises(GridMismatchError, match=r"label's grid is .* its scan's is"):
        LabelMap(label.voxels, affine).placed_on(label.grid)


@given(label_maps(), axis_codes)
def test_resampling_onto_the_same_voxels_changes_nothing(label, codes):
    assert same(resample(label, label.reoriented(codes).grid), label)


@given(label_maps())
def test_the_axial_grid_covers_the_scan(label):
    grid = label.grid.axial((0.625, 0.625, 2.5))
    corners = grid.to_indices(label.grid.corners)
    assert grid.axis_codes == "LPS"
    assert (corners > -0.6).all()
    assert (corners < np.array(grid.shape) - 0.4).all()


@given(label_maps(), st.floats(0.5, 5))
def test_interpolation_keeps_each_value_at_its_place_in_the_patient(label, spacing):
    source = Grid((48, 48, 48), label.affine)
    slope = np.array([1, -2, 0.5], np.float32)
    ramp = Scan((positions(source).numpy() @ slope).T, source.affine)
    target = Grid.centred((2, 2, 2), (spacing,) * 3, source.corners.mean(0))
    expected = (positions(target).numpy() @ slope).T
    assert resample(ramp, target).voxels == pytest.approx(expected, abs=0.05)


@given(label_maps(), st.sampled_from([0, 40]))
def test_runs_hold_a_label_exactly(label, margin):
    label = label.with_voxels(np.pad(label.voxels, margin, "wrap"))
    assert same(from_rle(to_rle(label), label), label)


@given(label_maps(), st.floats(0, 8))
def test_the_labelled_part_of_a_label_can_be_unpacked_by_itself(label, margin_mm):
    label = label.with_voxels(np.pad(label.voxels, (3, 5)))
    corner = label.grid.to_world([[2, 2, 2]])
    box, (part,) = cropped_from_rle([to_rle(label)], label, corner, margin_mm)
    assert np.array_equal(part.voxels, label.reoriented("LPS").voxels[box])
    assert same(part, label)
    assert margin_mm > 0 or part.voxels.size < label.voxels.size


@given(label=label_maps(), zoom=st.tuples(*[st.floats(0.3, 2.5)] * 3), shift=st.floats(-3, 3))
def test_a_label_on_a_parallel_grid_takes_the_nearest_voxel(label, zoom, shift):
    grid = Grid((7, 8, 9), label.affine @ affines.from_matvec(np.diag(zoom), [shift] * 3))
    where = label.grid.to_indices(grid.to_world(np.moveaxis(np.indices(grid.shape), 0, 3)))
    expected = ndimage.map_coordinates(
        label.voxels, np.moveaxis(where, 3, 0), order=0, mode="grid-constant"
    )
    untied = (abs(where % 1 - 0.5) > 0.06).all(3)
    assert np.array_equal(resample(label, grid).voxels[untied], expected[untied])


@given(label=label_maps(), zoom=st.tuples(*[st.floats(0.3, 1.9)] * 3), shift=st.floats(-3, 3))
def test_a_scan_on_a_parallel_grid_is_interpolated_and_dark_beyond_its_edge(label, zoom, shift):
    scan = Scan(label.voxels.astype(np.float32) + 9, label.affine)
    grid = Grid((7, 8, 9), scan.affine @ affines.from_matvec(np.diag(zoom), [shift] * 3))
    assume(grid.offset_in(scan.grid) is None)
    where = scan.grid.to_indices(grid.to_world(np.moveaxis(np.indices(grid.shape), 0, 3)))
    beyond = (abs(where + 0.5 - np.divide(scan.grid.shape, 2)) - np.divide(scan.grid.shape, 2)).max(
        3
    )
    expected = ndimage.map_coordinates(
        scan.voxels, np.moveaxis(where, 3, 0), order=1, mode="nearest"
    )
    clear = abs(beyond) > 0.06
    result = resample(scan, grid).voxels
    expected[beyond >= 0] = scan.voxels.min()
    assert result[clear] == pytest.approx(expected[clear], abs=1e-3)
