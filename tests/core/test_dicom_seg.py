import json
import subprocess
import sys
from pathlib import Path

import highdicom
import nrrd
import numpy as np
import pydicom
import pytest
from pydicom import uid

from biatrial.errors import LabelError
from biatrial.volumes.files import read_scan
from biatrial.volumes.formats import dicom_seg
from biatrial.volumes.labels import import_label, read_label
from biatrial.volumes.origin import Origin
from biatrial.volumes.structures import Structure
from tests.core.test_dicom import LABEL, SCAN
from tests.dicom import ANONYMISERS, PATIENT_ID, edited, item, write_enhanced, write_series
from tests.support import (
    NAMES,
    renumbered,
    same,
)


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


@pytest.mark.filterwarnings("ignore:Invalid value")
@pytest.mark.parametrize("way", ANONYMISERS)
def test_any_series_that_can_be_read_gets_a_seg(tmp_path, way):
    edited(write_series(SCAN, tmp_path / "scan"), **ANONYMISERS[way])
    assert same(read_label(written(LABEL, tmp_path)), LABEL)
    assert highdicom.seg.segread(tmp_path / "seg.dcm").get_volume().array.any()


@pytest.mark.parametrize("files", ["classic", "enhanced", "two kinds", "one for each slice"])
def test_each_frame_refers_to_the_image_that_it_lies_on(tmp_path, files):
    if files == "classic":
        write_series(SCAN, tmp_path / "scan")
    elif files == "one for each slice":
        for k in range(16):
            plane = SCAN.cropped(np.s_[:, :, k : k + 1])
            write_enhanced(plane, tmp_path / f"scan/{k}", SeriesInstanceUID="1.2")
    else:
        write_enhanced(SCAN, tmp_path / "scan/a", ("REAL", "MAGNITUDE")[files == "enhanced" :])
    images = {i.SOPInstanceUID: i for i in map(pydicom.dcmread, (tmp_path / "scan").iterdir())}
    seg = pydicom.dcmread(written(LABEL, tmp_path))
    listed = seg.ReferencedSeriesSequence[0].ReferencedInstanceSequence
    assert sorted(each.ReferencedSOPInstanceUID for each in listed) == sorted(images)
    for frame in seg.PerFrameFunctionalGroupsSequence:
        (source,) = frame.DerivationImageSequence[0].SourceImageSequence
        image = images[source.ReferencedSOPInstanceUID]
        assert source.ReferencedSOPClassUID == image.SOPClassUID
        if files != "classic":
            group = image.PerFrameFunctionalGroupsSequence[source.ReferencedFrameNumber - 1]
            assert group.MRImageFrameTypeSequence[0].ComplexImageComponent == "MAGNITUDE"
            image = group.PlanePositionSequence[0]
        assert image.ImagePositionPatient == frame.PlanePositionSequence[0].ImagePositionPatient


@pytest.mark.parametrize(
    ("characters", "name"),
    [
        ("ISO_IR 100", "Müller^Zoë"),
        ("ISO_IR 192", "王^小东"),
        (["", "ISO 2022 IR 87"], "山田^太郎"),
    ],
)
def test_a_name_outside_ascii_is_kept(tmp_path, characters, name):
    write_series(SCAN, tmp_path / "scan", SpecificCharacterSet=characters, PatientName=name)
    seg = pydicom.dcmread(written(LABEL, tmp_path))
    assert (seg.SpecificCharacterSet, seg.PatientName) == (characters, name)


@pytest.mark.parametrize(
    ("corrected", "revision", "title", "origin"),
    [
        (False, None, "biatrial draft", Origin.DRAFT),
        (False, 1, "biatrial accepted draft, revision 1", Origin.DRAFT),
        (True, 2, "biatrial correction, revision 2", Origin.CORRECTION),
    ],
)
def test_a_seg_says_whose_work_it_is(tmp_path, corrected, revision, title, origin):
    write_series(SCAN, tmp_path / "scan")
    seg = dicom_seg.encode(LABEL, tmp_path / "scan", "test", corrected, revision)
    seg.save_as(tmp_path / "seg.dcm")
    assert seg.SeriesDescription == title
    assert (seg.SegmentSequence[0].SegmentAlgorithmType == "AUTOMATIC") != corrected
    assert import_label(tmp_path / "seg.dcm", "seg").origin is origin


def by_highdicom(folder, label, kind, syntax=uid.ExplicitVRLittleEndian, numbers=(1, 2, 3, 4)):
    tags = dict.fromkeys(("PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID"), "")
    files = write_series(label, folder / "scan", StudyDate="", StudyTime="", **tags)
    tissue = highdicom.sr.CodedConcept("85756007", "SCT", "Tissue")
    segments = [
        highdicom.seg.SegmentDescription(number, name, tissue, tissue, "MANUAL")
        for number, name in zip(numbers, NAMES, strict=True)
    ]
    return highdicom.seg.Segmentation(
        list(map(pydicom.dcmread, files)), np.array([0, *numbers], "u2")[label.voxels.T], kind,
        segments, "1.2", 1, "1.3", 1, "a", "b", "c", "d", transfer_syntax_uid=syntax,
    )  # fmt: skip


@pytest.mark.parametrize(
    "options",
    [
        ("BINARY", uid.ImplicitVRLittleEndian),
        ("FRACTIONAL", uid.RLELossless),
        ("LABELMAP",),
        ("LABELMAP", uid.RLELossless, (2, 7, 300, 301)),
    ],
)
def test_every_type_of_seg_is_read(tmp_path, options):
    label = LABEL.cropped(np.s_[:47, :39, :])  # so that a frame of bits ends within a byte
    by_highdicom(tmp_path, label, *options).save_as(tmp_path / "seg.dcm")
    assert same(read_label(tmp_path / "seg.dcm"), label)


@pytest.mark.parametrize("spacing", [None, -4, 3.9, 9])
def test_a_seg_with_empty_slices_and_a_wrong_spacing_or_none(tmp_path, spacing):
    label = LABEL.with_voxels(LABEL.voxels.copy())
    label.voxels[:, :, [3, 7, 8]] = 0
    seg = by_highdicom(tmp_path, label, "BINARY")
    seg.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].SpacingBetweenSlices = spacing
    seg.save_as(tmp_path / "seg.dcm")
    assert same(read_label(tmp_path / "seg.dcm"), label)


def test_an_unusual_name_stays_out_of_the_log(tmp_path, caplog, recwarn):
    write_series(SCAN, tmp_path / "scan", PatientName="Nobody Special")
    assert pydicom.dcmread(written(LABEL, tmp_path)).PatientName == "Nobody Special"
    assert "Nobody" not in caplog.text + str([str(each.message) for each in recwarn])


def test_an_image_given_as_a_label_is_not_called_damaged(tmp_path):
    with pytest.raises(LabelError, match="it is DICOM, but no segmentation"):
        read_label(write_series(SCAN, tmp_path)[0])
