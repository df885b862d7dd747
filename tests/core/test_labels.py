import tempfile
from pathlib import Path

import nrrd
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from biatrial.errors import LabelError
from biatrial.volumes.files import write_volume
from biatrial.volumes.labels import import_label, read_label, read_untouched_draft
from biatrial.volumes.origin import Origin
from biatrial.volumes.schemes import Scheme
from biatrial.volumes.structures import CAVITIES, WALLS, Structure
from tests.support import NAMES, dices, label_maps, renumbered, same, saved, three_class, truth

LA_ONLY = renumbered(truth(), [0, 0, 0, 0, 4])


@given(label_maps(), st.permutations(range(1, 9)), st.sampled_from([str, str.upper, str.lower]))
def test_names_decide_whatever_the_values_are(label, values, spelling):
    names = {value: spelling(name) for value, name in zip(values, NAMES, strict=False)}
    with tempfile.TemporaryDirectory() as folder:
        path = saved(renumbered(label, [0, *values[:4]]), Path(folder, "a.nrrd"))
        assert same(import_label(path, "a", names=names).label, label)


@pytest.mark.parametrize(
    "stored",
    [
        lambda values: values * 1.0001,
        lambda values: np.rint(values * 255 / 12) * 12 / 255,
        lambda values: values * 0.99 + 0.02,
        lambda values: np.where(values, values, np.nan),
    ],
)
def test_a_label_that_went_through_floats_is_the_same_label(tmp_path, stored):
    for label, scheme in ((truth(), None), (LA_ONLY, Scheme.LEFT_ATRIUM)):
        path = saved(label.with_voxels(stored(label.voxels * np.float32(1))), tmp_path / "a.nii")
        assert same(read_label(path, scheme), label)


def test_an_interpolated_label_is_not_rounded(tmp_path):
    blurred = truth().with_voxels(ndimage.uniform_filter1d(truth().voxels * np.float32(1), 2, 0))
    with pytest.raises(LabelError, match="as an interpolated label does"):
        read_label(saved(blurred, tmp_path / "a.nii"))


@pytest.mark.parametrize("origin", [Origin.DRAFT, Origin.CORRECTION])
def test_a_sealed_label_gives_its_origin_and_is_four_class_until_it_is_edited(tmp_path, origin):
    write_volume(LA_ONLY, path := tmp_path / "a.nii", note=origin.seal(LA_ONLY, "model"))
    imported = import_label(path, "a", Scheme.THREE_CLASS)
    assert (imported.origin, same(imported.label, LA_ONLY)) == (origin, True)
    assert bool(read_untouched_draft(path, "model")) == (origin is Origin.DRAFT)
    assert read_untouched_draft(path, "another model") is None

    write_volume(truth(), path, note=origin.seal(LA_ONLY, "model"))
    assert import_label(path, "a").origin is Origin.UNKNOWN
    assert read_untouched_draft(path) is None


def test_a_merged_wall_goes_to_the_nearer_cavity(tmp_path):
    label = read_label(saved(three_class(truth()), tmp_path / "a.nii"), Scheme.THREE_CLASS)
    assert same(three_class(label), three_class(truth()))
    assert dices(label, truth()).min() > 0.95


@pytest.mark.parametrize("value", [1, 255])
def test_left_atrium_takes_any_value(tmp_path, value):
    path = saved(renumbered(truth(), [0, 0, 0, 0, value]), tmp_path / "a.nii")
    assert same(read_label(path, Scheme.LEFT_ATRIUM), renumbered(truth(), [0, 0, 0, 0, 4]))


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ([0, 1, 1, 2, 3], "no value 4"),
        ([0, 3, 4, 1, 2], "as thick as a cavity"),
        ([0, 1, 2, 3, 7], "unknown values 7"),
    ],
)
def test_a_scheme_is_never_guessed(tmp_path, values, cause):
    with pytest.raises(LabelError, match=rf"a\.nii: .*{cause}.*--scheme"):
        read_label(saved(renumbered(truth(), values), tmp_path / "a.nii"))


@pytest.mark.parametrize("file", ["Segmentation.seg.nrrd", "SegmentationOverlapping.seg.nrrd"])
def test_files_written_by_slicer_are_read_by_name_in_every_layer(real_data, tmp_path, file):
    source = real_data / "formats/slicer" / file
    with pytest.raises(LabelError, match="'ribs' is unknown"):
        read_label(source)

    values, header = nrrd.read(str(source))
    count = sum(key.endswith("_LabelValue") for key in header)
    chosen = {0: Structure.LA_CAVITY, count - 1: Structure.LA_WALL}
    masks = {}
    for n in range(count):
        header[f"Segment{n}_Name"] = chosen[n].title if n in chosen else "background"
        layer = values[int(header[f"Segment{n}_Layer"])] if values.ndim == 4 else values
        masks[chosen.get(n)] = layer == int(header[f"Segment{n}_LabelValue"])
    nrrd.write(str(tmp_path / file), values, header)

    imported = import_label(tmp_path / file, file)
    wall, cavity = masks[WALLS[1]], masks[CAVITIES[1]]
    assert np.array_equal(imported.label.voxels == WALLS[1], wall)
    assert np.array_equal(imported.label.voxels == CAVITIES[1], cavity & ~wall)
    assert imported.overlaps == np.count_nonzero(wall & cavity)
