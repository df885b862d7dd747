import numpy as np
import pytest
import torch
from monai import metrics as reference

from biatrial.evaluation.metrics import (
    added_path_mm,
    compare,
    gross_error_ml,
    roughness,
    slices_with_holes,
)
from biatrial.volumes.grid import Grid
from biatrial.volumes.resample import positions
from tests.shapes import GRID, at
from tests.support import shifted, truth


def ball(grid, radius):
    return (positions(grid).norm(dim=3) <= radius).numpy().T


def test_concentric_balls_have_their_analytic_scores():
    grid = Grid.centred((100, 100, 100), (0.5, 0.5, 0.5))
    scores = compare(ball(grid, 16), ball(grid, 20), grid)
    assert scores.dice == pytest.approx(2 * 16**3 / (16**3 + 20**3), abs=0.005)
    assert scores.asd_mm == pytest.approx(4, abs=0.25)
    assert scores.hd95_mm == pytest.approx(4, abs=0.25)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("value", [1, 4])
def test_scores_agree_with_monai(value):
    grid = truth().grid
    masks = [label.voxels == value for label in (shifted(shifted(truth(), 4), 4, 2), truth())]
    pair, spacing = [torch.tensor(mask)[None, None] for mask in masks], grid.spacing.tolist()
    scores = compare(*masks, grid)
    assert scores.dice == pytest.approx(reference.compute_dice(*pair).item())
    assert scores.asd_mm == pytest.approx(
        reference.compute_average_surface_distance(*pair, True, True, spacing=spacing).item(), 1e-4
    )
    assert scores.hd95_mm == pytest.approx(
        reference.compute_hausdorff_distance(*pair, True, percentile=95, spacing=spacing).item(),
        1e-4,
    )


def test_added_path_is_the_outline_that_had_to_be_drawn():
    grid = Grid.centred((60, 60, 3), (0.5, 0.5, 2.5))
    draft = np.zeros(grid.shape, bool)
    draft[10:30, 10:30] = True
    corrected = draft.copy()
    corrected[30:40, 10:30, 1] = True
    assert added_path_mm(draft, draft, grid) == 0
    assert added_path_mm(draft, corrected, grid) == pytest.approx(5 + 10 + 5, abs=1)


def test_gross_error_holes_and_roughness():
    true = at(0, 25)
    assert gross_error_ml(at(0, 26.5), true, GRID) == 0
    lump = at((40, 0, 0), 8)
    assert gross_error_ml(true | lump, true, GRID) == pytest.approx(lump.sum() * GRID.voxel_ml)
    assert [slices_with_holes(mask) for mask in (true, true & ~at(0, 3))] == [0, 3]
    ragged = true & (np.random.default_rng(0).random(GRID.shape) < 0.5) | at(0, 23.5)
    assert roughness(true, GRID) < 1.04 < 1.3 < roughness(ragged, GRID)
