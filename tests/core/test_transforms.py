"""Our resampling and patches agree with MONAI's transforms, which `benchmarks.transforms` times."""

from types import SimpleNamespace

import numpy as np
import pytest
from monai import transforms
from nibabel import affines, eulerangles

from benchmarks.transforms import resampled_by_monai
from biatrial.simulation.rng import Rng
from biatrial.training.cases import Case
from biatrial.training.patches import draw_patch
from biatrial.training.schedule import UNCHANGED
from biatrial.training.targets import targets_of
from biatrial.volumes.grid import Grid
from biatrial.volumes.resample import resample
from tests.support import scan, truth


@pytest.mark.parametrize("angles", [(0, 0, 0), (0.3, -0.1, 0.2)])
def test_resampling(angles):
    upright = Grid.centred((50, 46, 14), (0.93, 1.71, 3.1))
    grid = Grid(
        upright.shape,
        affines.from_matvec(eulerangles.euler2mat(*angles), truth().centre()) @ upright.affine,
    )
    image = resample(scan(), grid).voxels
    assert abs(image - resampled_by_monai(scan(), grid)).max() < image.max() / 1000
    assert (resample(truth(), grid).voxels == resampled_by_monai(truth(), grid)).mean() > 0.999


class Turning(Rng):
    """Turns a patch in the middle of a case by the most that is allowed, and does nothing else."""

    def __init__(self):
        super().__init__(0)
        self.numbers = SimpleNamespace(
            integers=lambda _: 0, uniform=lambda *_: 0, normal=lambda *_: 0
        )
        self.is_first = True

    def between(self, low, high):
        is_turn = self.is_first and 0 < high < 1
        self.is_first &= not is_turn
        return high * is_turn


def test_a_turned_patch(tmp_path):
    case = Case.write(tmp_path / "case", scan(), targets_of(truth()), scan().grid)
    np.save(case.folder / "focus", [np.array(case.image.shape) / 2])
    shape, most = (8, 48, 48), UNCHANGED.model_copy(update={"rotation_degrees": 15})
    image, allowed = draw_patch(case, shape, most, Turning())

    corner_to_corner = (1, 48 / 47, 48 / 47)
    turn = transforms.Affine(
        (-np.radians(15), 0, 0), scale_params=corner_to_corner, spatial_size=shape, image_only=True
    )
    theirs = turn(np.float32(case.image)[None], mode="bilinear")[0].numpy()
    assert np.corrcoef(image.flatten(), theirs.flatten())[0, 1] > 0.999
    assert (
        allowed.numpy() == turn(case.allowed[None].copy(), mode="nearest")[0].numpy()
    ).mean() > 0.99
