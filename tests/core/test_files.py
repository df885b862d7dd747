"""One contract for every format, and files as people really save them."""

import gzip
import logging
import struct
import tempfile
import tracemalloc
from pathlib import Path

import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK
from hypothesis import given
from hypothesis import strategies as st

from biatrial.errors import VolumeFileError
from biatrial.volumes.files import files_of, image_files, read_scan, write_volume
from biatrial.volumes.grid import FLIP_RAS_LPS
from tests.support import label_maps, saved, scan, tilted

SUFFIXES = [".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"]
SMALL = tilted(scan().cropped(np.s_[60:72, 60:70, 10:16]))


def assert_reads_as(path, expected):
    found = read_scan(path).reoriented(expected.grid.axis_codes)
    assert found.grid.matches(expected.grid)
    assert found.voxels == pytest.approx(expected.voxels, abs=0.01)


def nifti(path, voxels=SMALL.voxels, qform=SMALL.affine, sform=SMALL.affine, codes=(1, 1)):
    image = nibabel.Nifti1Image(voxels, None)
    image.set_qform(qform, codes[0])
    image.set_sform(sform, codes[1])
    image.to_filename(path)
    return path


def through_itk(source, target):
    SimpleITK.WriteImage(SimpleITK.ReadImage(source), target, useCompression=True)
    return target


@given(label_maps(), st.sampled_from([".nii", ".nii.gz", ".nrrd"]))
def test_what_is_written_is_read_back_and_itk_puts_it_in_the_same_place(label, suffix):
    with tempfile.TemporaryDirectory() as folder:
        path = saved(label, Path(folder, f"label{suffix}"))
        assert_reads_as(path, label)
        there = SimpleITK.ReadImage(path).TransformIndexToPhysicalPoint((1, 0, 1))
    assert there == pytest.approx(FLIP_RAS_LPS[:3, :3] @ label.grid.to_world((1, 0, 1)), abs=0.01)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("case", [str.lower, str.upper])
def test_files_from_itk_are_read_in_any_letter_case(tmp_path, suffix, case):
    path = through_itk(nifti(tmp_path / "source.nii"), tmp_path / f"Schädel 1{suffix}")
    assert_reads_as(path.rename(path.with_name(f"Schädel 1{case(suffix)}")), SMALL)


@pytest.mark.parametrize("dtype", ["u1", ">i2", "u2", "i4", "f4", ">f8"])
def test_any_data_type_and_a_fourth_axis_of_one(tmp_path, dtype):
    assert_reads_as(nifti(tmp_path / "a.nii", SMALL.voxels.astype(dtype)[..., None]), SMALL)


def test_scaled_integers(tmp_path):
    image = nibabel.Nifti1Image((SMALL.voxels * 4 - 20).astype("i2"), SMALL.affine)
    image.header.set_slope_inter(0.25, 5)
    image.to_filename(tmp_path / "a.nii.gz")
    assert_reads_as(tmp_path / "a.nii.gz", SMALL)


def test_values_that_are_not_finite_become_zero(tmp_path):
    voxels, expected = SMALL.voxels.copy(), SMALL.voxels.copy()
    voxels[:2, 0, 0], expected[:2, 0, 0] = (np.nan, np.inf), 0
    assert_reads_as(nifti(tmp_path / "a.nii", voxels), SMALL.with_voxels(expected))


@pytest.mark.parametrize("codes", [(1, 1), (1, 2), (0, 2), (1, 0)])
def test_when_qform_and_sform_differ_the_result_overlays_in_itk(tmp_path, caplog, codes):
    moved = SMALL.affine + np.outer([30, 0, 0, 0], [0, 0, 0, 1])
    path = nifti(tmp_path / "scan.nii", sform=moved, codes=codes)
    with caplog.at_level(logging.WARNING):
        found = read_scan(path)
    write_volume(found, tmp_path / "result.nii.gz", like=path)
    origins = [SimpleITK.ReadImage(p).GetOrigin() for p in (path, tmp_path / "result.nii.gz")]
    assert origins[0] == origins[1]
    assert (FLIP_RAS_LPS @ found.affine)[:3, 3] == pytest.approx(origins[0], abs=0.01)
    assert caplog.text.count("qform and sform differ") == all(codes)


def test_a_qform_that_mirrors_the_sform_is_refused(tmp_path):
    path = nifti(tmp_path / "a.nii", sform=np.diag([-1, 1, 1, 1]) @ SMALL.affine)
    with pytest.raises(VolumeFileError, match=r"a\.nii: its qform and sform disagree"):
        read_scan(path)


@pytest.mark.parametrize(
    ("voxels", "cause"),
    [
        (np.zeros((4, 4, 4, 3), "u1"), "holds 3 volumes"),
        (np.zeros((4, 4), "u1"), "not 3D"),
        (np.zeros((4, 4, 4), "c8"), "complex"),
    ],
)
def test_what_is_not_one_volume_is_named(tmp_path, voxels, cause):
    with pytest.raises(VolumeFileError, match=cause):
        read_scan(nifti(tmp_path / "a.nii", voxels))


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
@given(st.data())
def test_a_damaged_file_is_read_or_refused_and_never_crashes(suffix, data):
    with tempfile.TemporaryDirectory() as folder:
        path = through_itk(nifti(Path(folder, "source.nii")), Path(folder, f"a{suffix}"))
        content = bytearray(path.read_bytes())
        for place in data.draw(st.lists(st.integers(0, 350), max_size=4)):
            content[place] = data.draw(st.integers(0, 255))
        path.write_bytes(content[: data.draw(st.none() | st.integers(0, len(content)))])
        try:
            assert np.isfinite(read_scan(path).voxels).all()
        except VolumeFileError as error:
            assert str(error).startswith(path.name)
            assert folder not in str(error)


def bombs():
    header = bytearray(nibabel.Nifti1Image(np.zeros((1, 1, 1), "f8"), np.eye(4)).to_bytes())
    for name, size in (("claims.nii.gz", 30000), ("plausible.nii.gz", 600)):
        struct.pack_into("<3h", header, 42, size, size, size)
        yield name, gzip.compress(header)
    start = b"NRRD0004\ntype: uchar\ndimension: 3\nspacings: 2 2 2\nencoding: gzip\nsizes: "
    yield "claims.nrrd", start + b"9999 9999 9999\n\n" + gzip.compress(b"0")
    yield "unpacks.nrrd", start + b"4 4 4\n\n" + gzip.compress(bytes(2**28), 1)
    yield (
        "claims.mha",
        b"NDims = 3\nDimSize = 9999 9999 9999\nElementType = MET_UCHAR\n"
        + (b"ElementDataFile = LOCAL\n0"),
    )


def test_a_small_file_that_claims_or_unpacks_to_a_huge_volume_costs_no_memory(tmp_path):
    for name, content in bombs():
        (tmp_path / name).write_bytes(content)
        tracemalloc.start()
        with pytest.raises(VolumeFileError, match=name):
            read_scan(tmp_path / name)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 2**25, name


def test_a_header_cannot_name_a_file_elsewhere(tmp_path):
    (tmp_path / "secret").write_bytes(bytes(64))
    (tmp_path / "in").mkdir()
    start = "NRRD0004\ntype: uchar\ndimension: 3\nspacings: 2 2 2\nencoding: raw\nsizes: 4 4 4\n"
    meta = "NDims = 3\nDimSize = 4 4 4\nElementType = MET_UCHAR\nElementDataFile = "
    for name, text in {
        "a.nhdr": f"{start}data file: ../secret\n",
        "a.nrrd": f"{start}data file: {tmp_path / 'secret'}\n",
        "a.mha": f"{meta}../secret\n",
        "a.mhd": f"{meta}{tmp_path / 'secret'}\n",
    }.items():
        (tmp_path / "in" / name).write_text(text)
        with pytest.raises(VolumeFileError, match="its data is not in the file"):
            read_scan(tmp_path / "in" / name)


def test_an_old_nrrd_with_no_orientation_is_placed_as_itk_places_it(tmp_path):
    nrrd.write(str(tmp_path / "old.nrrd"), SMALL.voxels, {"spacings": [0.7, 0.7, 2.5]})
    expected = read_scan(through_itk(tmp_path / "old.nrrd", tmp_path / "new.nii"))
    assert_reads_as(tmp_path / "old.nrrd", expected)


@pytest.mark.parametrize("suffix", [".nhdr", ".mhd"])
def test_a_header_whose_data_was_left_behind_is_not_called_damaged(tmp_path, suffix):
    path = through_itk(nifti(tmp_path / "source.nii"), tmp_path / f"a{suffix}")
    _, data = files_of(path)
    data.unlink()
    with pytest.raises(
        VolumeFileError, match=rf"voxels are in {data.name}, which is missing\. Copy"
    ):
        read_scan(path)


@pytest.mark.parametrize(
    "lines",
    [
        b"space:=RAS",
        b"sizes:=1 1 1",
        b"note:=a\nnote:=b",
        b"dimension: 3",
        b"content: a\ncontent: b",
    ],
)
@pytest.mark.parametrize("end", [b"", b"\n"])
def test_an_nrrd_that_repeats_a_key(tmp_path, lines, end):
    SimpleITK.WriteImage(
        SimpleITK.ReadImage(nifti(tmp_path / "a.nii")), path := tmp_path / "a.nrrd"
    )
    path.write_bytes(path.read_bytes().replace(b"\n\n", b"\n%s\n\n" % lines, 1) + end)
    assert_reads_as(path, SMALL)


def test_an_nrrd_that_contradicts_itself_is_refused(tmp_path):
    path = saved(SMALL, tmp_path / "a.nrrd")
    path.write_bytes(path.read_bytes().replace(b"\n\n", b"\nspace: RAS\n\n", 1))
    with pytest.raises(VolumeFileError, match="gives `space` two values"):
        read_scan(path)


@pytest.mark.parametrize(("true", "named"), [(".nii", ".nii.gz"), (".nii.gz", ".nii")])
@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_a_nifti_that_was_packed_or_unpacked_on_its_way(tmp_path, true, named, kind):
    kind(SMALL.voxels, SMALL.affine).to_filename(tmp_path / f"a{true}")
    path = (tmp_path / f"a{true}").rename(tmp_path / f"b{named}")
    assert_reads_as(path, SMALL)
    write_volume(SMALL, tmp_path / "like.nii", like=path)
    assert_reads_as(tmp_path / "like.nii", SMALL)


def test_archive_litter_is_not_listed(tmp_path):
    for name in ("a.nii.gz", "._a.nii.gz", "desktop.ini"):
        (tmp_path / name).touch()
    assert list(image_files(tmp_path)) == ["a"]
