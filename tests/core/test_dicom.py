import json
import shutil
import subprocess
import sys
from pathlib import Path

import nrrd
import numpy as np
import pydicom
import pytest

import biatrial
from biatrial.errors import LabelError, VolumeFileError
from biatrial.volumes.files import read_scan
from biatrial.volumes.formats import dicom_seg
from biatrial.volumes.labels import import_label, read_label
from biatrial.volumes.structures import Structure
from tests.core.test_files import assert_reads_as
from tests.dicom import PATIENT_ID, item, write_enhanced, write_series
from tests.support import (
    NAMES,
    command,
    dices,
    renumbered,
    same,
    saved,
    scan,
    scan_file,
    tilted,
    truth,
)

BOX = np.s_[50:98, 40:80, 6:22]
SCAN, LABEL = (tilted(volume.cropped(BOX)) for volume in (scan(), truth()))


@pytest.mark.parametrize("compression", [None, "RLE", "JPEG", "JPEG2000"])
def test_a_shuffled_series_among_stray_files(tmp_path, compression):
    files = write_series(SCAN, tmp_path / "study/7", compression)
    write_series(SCAN.cropped(np.s_[:, :, :3]), tmp_path / "study/1", SeriesDescription="survey")
    shutil.copy(files[3], tmp_path / "a second copy.dcm")
    (tmp_path / "study/7/README.txt").write_text("Not for clinical use")
    assert_reads_as(tmp_path, SCAN)


@pytest.mark.parametrize("codes", ["LPI", "PSR", "RIA"])
def test_any_slice_direction(tmp_path, codes):
    write_series(SCAN.reoriented(codes), tmp_path)
    assert_reads_as(tmp_path, SCAN)


def test_enhanced_multi_frame(tmp_path):
    assert_reads_as(write_enhanced(SCAN, tmp_path / "volume"), SCAN)
    assert_reads_as(tmp_path, SCAN)


def test_several_likely_series_are_listed_and_one_file_chooses(tmp_path):
    other = SCAN.with_voxels(SCAN.voxels + 9)
    write_series(other, tmp_path, SeriesDescription="angiogram")
    files = write_series(SCAN, tmp_path)
    with pytest.raises(VolumeFileError, match="several series") as refusal:
        read_scan(tmp_path)
    assert all(words in str(refusal.value) for words in ("angiogram", "3D IR", "Give one file"))
    assert PATIENT_ID not in str(refusal.value)
    assert_reads_as(files[5], SCAN)


def test_the_magnitude_series_that_is_called_lge_is_taken(tmp_path):
    other = SCAN.with_voxels(SCAN.voxels + 9)
    write_series(other, tmp_path, SeriesDescription="angiogram")
    write_series(
        other, tmp_path, SeriesDescription="3D_LGE", ImageType=["ORIGINAL", "PRIMARY", "P"]
    )
    write_series(SCAN, tmp_path, SeriesDescription="3D_LGE")
    assert_reads_as(tmp_path, SCAN)


@pytest.mark.parametrize(
    ("offset", "message"),
    [(None, "a slice is missing after slice 5"), (0.3, "uneven"), (1, "time series")],
)
def test_slices_are_never_squeezed(tmp_path, offset, message):
    files = write_series(SCAN, tmp_path)
    slice_, following = pydicom.dcmread(files[5]), pydicom.dcmread(files[6])
    files[5].unlink()
    if offset:
        here, there = (np.array(each.ImagePositionPatient) for each in (slice_, following))
        slice_.ImagePositionPatient = (here + (there - here) * offset).round(4).tolist()
        slice_.save_as(files[5])
    with pytest.raises(VolumeFileError, match=message):
        read_scan(tmp_path)


def test_segment_gives_the_niftis_draft_and_a_seg(tmp_path):
    write_series(scan(), tmp_path / "visit 1")
    result = command("segment", tmp_path / "visit 1", "--out", tmp_path / "out", "--seg")
    nifti, seg = (read_label(tmp_path / path) for path in result.out.splitlines())
    assert nifti.name == "visit 1.nii.gz"
    assert dices(nifti, biatrial.segment(scan_file())).min() > 0.98
    assert same(seg, nifti)


def written(label, folder):
    dicom_seg.encode(label, folder / "scan", "test", corrected=True).save_as(folder / "seg.dcm")
    return folder / "seg.dcm"


@pytest.mark.parametrize("codes", ["LPS", "LPI", "PSR"])
@pytest.mark.parametrize("enhanced", [False, True])
def test_a_seg_is_placed_by_position_and_an_empty_class_shifts_nothing(tmp_path, codes, enhanced):
    write = write_enhanced if enhanced else write_series
    write(SCAN.reoriented(codes), tmp_path / "scan")
    label = renumbered(LABEL, [0, 0, 2, 3, 4])
    label.voxels[:, :, [0, 7, 8, 14]] = 0
    assert same(read_label(written(label, tmp_path)), label)


def test_an_independent_reader_agrees_despite_a_faulty_procedure_code(tmp_path):
    write_series(SCAN, tmp_path / "scan", ProcedureCodeSequence=[item(CodeValue="MR1")])
    dataset = pydicom.dcmread(written(LABEL, tmp_path))
    assert "ProcedureCodeSequence" not in dataset
    assert dataset.PatientID == PATIENT_ID
    dcmqi = Path(sys.executable).with_name("segimage2itkimage")  # what 3D Slicer reads a SEG with
    subprocess.run(
        [dcmqi, "--inputDICOM", "seg.dcm", "--outputDirectory", "."], cwd=tmp_path, check=True
    )
    segments = json.loads((tmp_path / "meta.json").read_text())["segmentAttributes"]
    assert [segment["SegmentLabel"] for (segment,) in segments] == NAMES
    for structure in Structure:
        file = tmp_path / f"{structure.value}.nrrd"
        mask = import_label(file, "one", names={structure.value: structure.title}).label
        assert np.array_equal(mask.placed_on(LABEL.grid).voxels > 0, LABEL.voxels == structure)


def test_segments_with_other_names_are_matched_by_code(tmp_path):
    write_series(SCAN, tmp_path / "scan")
    dataset = pydicom.dcmread(written(LABEL, tmp_path))
    for segment in dataset.SegmentSequence:
        segment.SegmentLabel = f"Segment_{segment.SegmentNumber}"
    dataset.save_as(tmp_path / "seg.dcm")
    assert same(read_label(tmp_path / "seg.dcm"), LABEL)


@pytest.mark.parametrize(
    ("seg", "masks"),
    [
        ("liver.dcm", ["liver_seg.nrrd"]),
        ("partial_overlaps.dcm", [f"partial_overlaps-{n}.nrrd" for n in (1, 2, 3)]),
    ],
)
def test_files_written_by_dcmqi(real_data, tmp_path, seg, masks):
    folder = real_data / "formats/dcmqi"
    with pytest.raises(LabelError, match="is unknown"):
        read_label(folder / seg)
    dataset = pydicom.dcmread(folder / seg)
    for segment in dataset.SegmentSequence:
        segment.SegmentLabel = "LA cavity"
    dataset.save_as(tmp_path / seg)
    grid = read_scan(folder / "ct-3slice").grid
    assert grid.matches(read_scan(folder / masks[0]).grid)
    expected = np.any([nrrd.read(str(folder / mask))[0] for mask in masks], axis=0)
    assert np.array_equal(read_label(tmp_path / seg).placed_on(grid).voxels > 0, expected)


@pytest.mark.parametrize("shape", [(576, 576, 88), (150, 150, 44)])
def test_a_false_spacing_of_one_millimetre_is_named(tmp_path, shape):
    volume = type(SCAN)(np.ones(shape, np.uint8), np.eye(4))
    result = command("segment", saved(volume, tmp_path / "a.nrrd"), "--out", tmp_path / "out")
    assert (result.status, "spacing of 1 x 1 x 1 mm" in result.err) == (2, True)
