import os
import shutil
from dataclasses import replace

import numpy as np
import pydicom
import pytest
from nibabel import affines
from pydicom.fileset import FileSet

import biatrial
from biatrial.errors import VolumeFileError
from biatrial.volumes.files import read_scan
from biatrial.volumes.finding import name_of, scans_at, scans_in
from biatrial.volumes.labels import read_label
from tests.core.test_files import assert_reads_as, through_itk
from tests.dicom import ANONYMISERS, PATIENT_ID, edited, item, write_enhanced, write_series
from tests.support import (
    command,
    dices,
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


OTHER = SCAN.with_voxels(SCAN.voxels + 9)
THICK = replace(OTHER, affine=OTHER.affine * (1, 1, 2, 1))
LGE = {"SeriesDescription": "3D LGE"}


def kind(*words):
    return {"ImageType": ["ORIGINAL", "PRIMARY", *words]}


@pytest.mark.parametrize(
    "title", ["3DLGE_nav", "LateGad", "t1 late enh", "3D DE", "Delayed-Enhancement", "LGE post MRA"]
)
def test_the_lge_is_known_by_its_name_and_the_choice_is_told(tmp_path, caplog, title):
    write_series(OTHER, tmp_path, SeriesDescription="whole heart")
    write_series(SCAN, tmp_path, SeriesDescription=title)
    assert_reads_as(tmp_path, SCAN)
    assert f"series 7 {title!r} (16 slices, 4 mm apart, M) is taken" in caplog.text


@pytest.mark.parametrize(
    "title",
    ["bilateral PV", "interpolated", "MRA late phase", "volume de base", "trigger delay", "WIDE"],
)
def test_part_of_a_word_and_a_late_angiogram_are_no_lge(tmp_path, title):
    write_series(OTHER, tmp_path / "other", SeriesDescription=title)
    write_series(SCAN, tmp_path / "ir")
    with pytest.raises(VolumeFileError, match=rf"several series.*such as ir/IM.*{title}"):
        read_scan(tmp_path)


@pytest.mark.parametrize(
    ("volume", "tags"),
    [
        (THICK, LGE),
        (OTHER, LGE | {"MRAcquisitionType": "2D"}),
        (OTHER, LGE | {"ImageType": ["DERIVED", "SECONDARY", "MPR"]}),
        (OTHER, LGE | {"Modality": "CT"}),
    ],
)
def test_a_2d_stack_or_a_reformat_never_beats_the_3d_scan(tmp_path, volume, tags):
    write_series(volume, tmp_path, **tags)
    write_series(SCAN, tmp_path)
    assert_reads_as(tmp_path, SCAN)


def test_an_angiogram_is_not_taken_for_want_of_a_3d_lge(tmp_path):
    write_series(SCAN, tmp_path, SeriesDescription="CE-MRA")
    assert_reads_as(tmp_path, SCAN)
    write_series(THICK, tmp_path, **LGE)
    with pytest.raises(VolumeFileError, match="several series"):
        read_scan(tmp_path)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda files: files[5].unlink(), "a slice is missing"),
        (lambda files: [file.unlink() for file in files[8:]], "several series"),
        (lambda files: files[5].write_bytes(files[5].read_bytes()[:-900]), r"IM.*damaged"),
        (lambda files: files[5].write_bytes(files[5].read_bytes()[:200]), "a slice is missing"),
        (lambda files: edited(files, ImagePositionPatient=None), "lack ImagePositionPatient"),
        (lambda files: [file.unlink() for file in files[::2]], "several series"),
        (lambda files: edited(files[:2], PixelSpacing=[1, 1]), "another size"),
        (lambda files: edited(files[:2], ImagePositionPatient=None), "or no position"),
        (lambda files: edited(files, PixelSpacing=[0, 0]), "lack ImagePositionPatient"),
        (lambda files: write_series(OTHER, files[0].parent, SeriesInstanceUID="1.2", **LGE),
         "one position"),
    ],
)  # fmt: skip
def test_a_faulty_lge_is_never_passed_over_for_another_series(tmp_path, fault, message):
    write_series(OTHER, tmp_path, SeriesDescription="whole heart")
    fault(write_series(SCAN, tmp_path, SeriesInstanceUID="1.2", **LGE))
    with pytest.raises(VolumeFileError, match=message) as refusal:
        read_scan(tmp_path)
    assert ("damaged" in str(refusal.value)) == ("damaged" in message)


def test_slices_that_were_sent_twice_under_new_uids_are_read_once(tmp_path):
    for _ in range(2):
        write_series(SCAN, tmp_path, SeriesInstanceUID="1.2")
    assert_reads_as(tmp_path, SCAN)


def test_stacks_that_are_not_lined_up_are_refused(tmp_path):
    aside = replace(SCAN, affine=SCAN.affine @ affines.from_matvec(np.eye(3), (6, 0, 0)))
    write_series(SCAN.cropped(np.s_[:, :, :8]), tmp_path, SeriesInstanceUID="1.2")
    write_series(aside.cropped(np.s_[:, :, 8:]), tmp_path, SeriesInstanceUID="1.2")
    with pytest.raises(VolumeFileError, match="not lined up"):
        read_scan(tmp_path)


@pytest.mark.parametrize(
    ("tags", "whose"),
    [({"PatientID": "B"}, "2 patients"), ({"StudyInstanceUID": "1.2"}, "2 studies")],
)
def test_two_patients_or_visits_never_yield_one(tmp_path, tags, whose):
    write_series(SCAN, tmp_path / "a", **LGE)
    write_series(OTHER, tmp_path / "b", **tags)
    with pytest.raises(VolumeFileError, match=f"of {whose}.*a/IM.*b/IM"):
        read_scan(tmp_path)
    assert scans_at(tmp_path) == [tmp_path / "a", tmp_path / "b"]


@pytest.mark.parametrize(
    ("wanted", "unwanted"),
    [
        (kind("M_IR", "M", "IR"), kind("CR_IR", "CR", "IR")),
        (kind("M_IR", "M", "IR"), kind("M_FFE", "M", "FFE")),
        (kind("M_FFE", "M", "FFE"), kind("PHASE MAP", "P", "FFE")),
        (kind("W", "W", "DERIVED"), kind("IP", "IP", "DERIVED")),
        ({"SeriesDescription": "3D_IR_MAG"}, {"SeriesDescription": "3D_IR_PSIR"}),
    ],
)
def test_of_several_kinds_of_image_in_one_series_the_magnitude_is_read(tmp_path, wanted, unwanted):
    write_series(OTHER, tmp_path, SeriesInstanceUID="1.2", **unwanted)
    write_series(SCAN, tmp_path, SeriesInstanceUID="1.2", **wanted)
    assert_reads_as(tmp_path, SCAN)


def test_ge_names_the_kind_in_a_tag_of_its_own(tmp_path):
    for code, volume in enumerate((SCAN, OTHER)):
        for file in write_series(volume, tmp_path, SeriesInstanceUID="1.2", Manufacturer="GE"):
            dataset = pydicom.dcmread(file)
            dataset.private_block(0x43, "GEMS_PARM_01", create=True).add_new(0x2F, "SS", code)
            dataset.save_as(file)
    assert_reads_as(tmp_path, SCAN)


def test_an_enhanced_file_of_several_kinds(tmp_path):
    assert_reads_as(write_enhanced(SCAN, tmp_path / "a", ("MAGNITUDE", "REAL", "PHASE")), SCAN)


def test_two_echoes_are_listed_and_one_file_chooses(tmp_path):
    files = write_series(SCAN, tmp_path, SeriesInstanceUID="1.2", EchoNumbers=1)
    write_series(OTHER, tmp_path, SeriesInstanceUID="1.2", EchoNumbers=2)
    with pytest.raises(VolumeFileError, match="several series"):
        read_scan(tmp_path)
    assert_reads_as(files[0], SCAN)


@pytest.mark.parametrize("start", ["magic", "header", "explicit", "implicit"])
def test_files_with_no_preamble(tmp_path, start):
    for file in write_series(SCAN, tmp_path):
        if cut := {"magic": 128, "header": 132}.get(start):
            file.write_bytes(file.read_bytes()[cut:])
        else:
            item(**{e.keyword: e.value for e in pydicom.dcmread(file)}).save_as(
                file, implicit_vr=start == "implicit", little_endian=True
            )
    assert_reads_as(tmp_path, SCAN)
    assert_reads_as(file, SCAN)


@pytest.mark.filterwarnings("ignore:Invalid value")
@pytest.mark.parametrize("way", ANONYMISERS)
def test_what_anonymisers_leave_is_read(tmp_path, way):
    survey = write_series(OTHER.cropped(np.s_[:9, :9, :3]), tmp_path, SeriesNumber=1)
    edited(write_series(SCAN, tmp_path) + survey, **ANONYMISERS[way])
    assert_reads_as(tmp_path, SCAN)


def test_a_dicomdir_stands_for_its_folder(tmp_path):
    tags = {"StudyDate": "20240102", "StudyTime": "0900", "StudyID": "1"}
    disc = FileSet()
    for file in write_series(SCAN, tmp_path / "loose", **tags):
        disc.add(file)
    disc.write(tmp_path / "disc")
    assert_reads_as(tmp_path / "disc", SCAN)
    assert_reads_as(tmp_path / "disc/DICOMDIR", SCAN)
    assert [name_of(scan) for scan in scans_at(tmp_path / "disc/DICOMDIR")] == ["disc"]


def test_a_folder_whose_name_is_not_utf8(tmp_path):
    write_series(SCAN, tmp_path / "a/dicom", "JPEG")
    through_itk(saved(SCAN, tmp_path / "a/scan.nii"), tmp_path / "a/other.mhd")
    folder = (tmp_path / "a").rename(tmp_path / os.fsdecode(b"M\xfcller"))
    for name in ("dicom", "scan.nii", "other.mhd"):
        assert_reads_as(folder / name, SCAN)


def test_every_scan_in_a_folder_is_found(tmp_path):
    saved(SCAN, tmp_path / "a.nii"), saved(LABEL, tmp_path / "a label.seg.nrrd")
    write_series(SCAN, tmp_path / "b/7"), write_enhanced(SCAN, tmp_path / "c.dcm")
    (tmp_path / "empty").mkdir()
    assert list(scans_in(tmp_path)) == ["a", "b", "c"]
    assert scans_at(tmp_path / "b") == [tmp_path / "b"]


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


@pytest.mark.parametrize("shape", [(576, 576, 88), (150, 150, 44)])
def test_a_false_spacing_of_one_millimetre_is_named(tmp_path, shape):
    volume = type(SCAN)(np.ones(shape, np.uint8), np.eye(4))
    result = command("segment", saved(volume, tmp_path / "a.nrrd"), "--out", tmp_path / "out")
    assert (result.status, "spacing of 1 x 1 x 1 mm" in result.err) == (2, True)
