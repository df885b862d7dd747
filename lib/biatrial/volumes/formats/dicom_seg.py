"""DICOM Segmentation objects. Frames are placed by patient position, never by their order."""

import copy
import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import highdicom
import numpy as np
from numpy.typing import NDArray
from pydicom import DataElement, Dataset, uid
from pydicom.pixels.decoders.base import get_decoder
from pydicom.sr.coding import Code
from pydicom.tag import Tag
from pydicom.valuerep import DA, TM

from biatrial.errors import LabelError, VolumeFileError
from biatrial.version import VERSION
from biatrial.volumes.formats.dicom import Series, decoded, find_series
from biatrial.volumes.formats.frames import ERRORS, Frame, frames_of, read_dataset
from biatrial.volumes.formats.stored import MalformedError, Segment, Stored, check_size, reading
from biatrial.volumes.grid import Grid
from biatrial.volumes.origin import Origin
from biatrial.volumes.structures import Atrium, Structure
from biatrial.volumes.volume import LabelMap

_ANATOMY = Code("91723000", "SCT", "Anatomical Structure")
_WALL = Code("272657006", "SCT", "Cardiac wall structure")
_ATRIA = {
    Atrium.RA: Code("73829009", "SCT", "Right atrium"),
    Atrium.LA: Code("82471001", "SCT", "Left atrium"),
}
_NETWORK = Code("123110", "DCM", "Artificial Intelligence")
#: Each structure's type, and the region that it is in.
_CODES = {atrium.wall: (_WALL, code) for atrium, code in _ATRIA.items()} | {
    atrium.cavity: (code, code) for atrium, code in _ATRIA.items()
}
_MAKER = "biatrial"
_SERIES_NUMBER = 9000
# A SEG must have these, if only empty. Anonymisers often remove them.
_REQUIRED = (
    "PatientID", "PatientName", "PatientBirthDate", "PatientSex",
    "AccessionNumber", "StudyID", "StudyDate", "StudyTime",
)  # fmt: skip
#: The groups of tags that describe the patient and the study.
_CONTEXT_GROUPS = (0x0008, 0x0010, 0x0012, 0x0032, 0x0038)
#: highdicom would refuse a misspelt character set, and write an unusual name to the log.
_COPIED_AS_IS = (Tag("SpecificCharacterSet"), Tag("PatientName"))
_UID = re.compile(r"[0-9][0-9.]{0,63}")


def read(path: Path, name: str) -> Stored:
    """Read a file of any type, on the slices between its first frame and its last."""
    with reading(name, "DICOM-SEG", *ERRORS):
        frames = frames_of(path)
        if not frames or not frames[0].is_segmentation:
            raise LabelError(f"{name}: it is DICOM, but no segmentation. Give the DICOM-SEG file.")
        series, header = Series(frames), frames[0].header
        series.require_placed(name)
        slices, step = _slice_numbers(series, name)
        grid = series.lattice(slices, step, name)

        titles = {int(item.SegmentNumber): _title(item) for item in header.SegmentSequence}
        is_map = header.get("SegmentationType") == "LABELMAP"
        shape = (*grid.shape, 1 if is_map else len(titles))
        check_size(shape, name)
        pixels = _pixels(frames[0], name)
        layers = np.zeros(shape, pixels.dtype if is_map else np.uint8, order="F")
        half = (header.get("MaximumFractionalValue") or 1) / 2
        for k, alike in zip(slices, series.slices, strict=True):
            for frame in alike:
                plane = pixels[frame.index].T
                number = frame.get("SegmentIdentificationSequence", "ReferencedSegmentNumber")
                layer = list(titles).index(number) if shape[3] > 1 else 0
                layers[:, :, k, layer] |= plane if is_map else plane > half
        segments = [
            Segment(title, number) if is_map else Segment(title, 1, layer)
            for layer, (number, title) in enumerate(titles.items())
        ]
        return Stored(layers, grid.affine, segments, origin=_origin(header))


def encode(
    label: LabelMap,
    scan: Path,
    identity: str,
    corrected: bool,
    revision: int | None = None,
    made: datetime | None = None,
) -> Dataset:
    """A label of a DICOM scan as a SEG of its series.

    Args:
        label: the label.
        scan: the series' folder, or one of its files.
        identity: what the UIDs are made from, so that sending a label twice stores it once.
        corrected: whether a person has changed it.
        revision: its number, if a person has submitted it.
        made: when, if not now.
    """
    series = find_series(scan, label.name)
    label, frames = label.placed_on(series.grid(label.name)), [alike[0] for alike in series.slices]
    try:
        return _encoded(label, frames, identity, corrected, revision, made or datetime.now())
    except (ValueError, TypeError, LookupError, AttributeError, *ERRORS) as error:
        raise VolumeFileError(  # not the library's message, which may quote a patient's details
            f"{label.name}: its DICOM header is too faulty for a SEG ({type(error).__name__}). "
            "The label itself is kept. Export the series again."
        ) from None


def _encoded(
    label: LabelMap,
    frames: list[Frame],
    identity: str,
    corrected: bool,
    revision: int | None,
    made: datetime,
) -> Dataset:
    context = _context(frames[0], label.grid)
    kind = "correction" if corrected else "accepted draft" if revision else "draft"
    seg = highdicom.seg.Segmentation(
        source_images=[_stand_in(context, frames, k) for k in range(len(frames))],
        pixel_array=label.voxels.T,
        segmentation_type="BINARY",
        segment_descriptions=[_described(structure, corrected) for structure in Structure],
        series_instance_uid=_made_uid(context.SeriesInstanceUID, identity, "series"),
        sop_instance_uid=_made_uid(context.SeriesInstanceUID, identity, "instance"),
        series_number=_SERIES_NUMBER + (revision or 0),
        instance_number=revision or 1,
        series_description=f"{_MAKER} {kind}" + f", revision {revision}" * bool(revision),
        content_date=made.date(),
        content_time=made.time(),
        manufacturer=_MAKER,
        manufacturer_model_name=_MAKER,
        software_versions=VERSION,
        device_serial_number="none",
    )
    seg.update({key: frames[0].header[key] for key in _COPIED_AS_IS if key in frames[0].header})
    _refer_to(frames, seg)
    return seg


def _slice_numbers(series: Series, name: str) -> tuple[NDArray[np.int64], float]:
    """Each slice's index, and the step. Empty slices are left out, and a stated step may be off."""
    gaps = series.gaps
    stated, thickness = (
        abs(float(series.frames[0].get("PixelMeasuresSequence", keyword) or 0))
        for keyword in ("SpacingBetweenSlices", "SliceThickness")
    )
    measured = [gaps.min() / parts for parts in (1, 2, 3)] if len(gaps) else []
    for step in filter(None, (stated, *measured[:1], thickness, *measured[1:])):
        steps = np.rint(gaps / step)
        if (steps > 0).all() and (abs(gaps / step - steps) < 0.1).all():
            return np.cumulative_sum(steps, dtype=int, include_initial=True), step
    raise LabelError(
        f"{name}: its frames are not evenly spaced, or it does not say how far apart. Export it "
        "again with the scan as its reference volume."
    )


def _pixels(frame: Frame, name: str) -> NDArray[np.unsignedinteger]:
    """SimpleITK cannot unpack single bits, and pydicom lacks some decoders."""
    header = frame.header
    shape = (frame.count, header.Rows, header.Columns)
    check_size(shape, name)
    if not get_decoder(header.file_meta.TransferSyntaxUID).is_available:
        return decoded(frame, name).astype(np.uint16)
    if "PixelData" not in (whole := read_dataset(frame.file, pixels=True)):
        raise MalformedError("it has no pixels")
    return whole.pixel_array.reshape(shape)


def _origin(header: Dataset) -> Origin:
    words = str(header.get("SeriesDescription")).replace(",", "").split()
    is_ours = header.get("Manufacturer") == _MAKER
    return next((origin for origin in Origin if is_ours and origin in words), Origin.UNKNOWN)


def _title(item: Dataset) -> str:
    """A segment's label if it is one of ours, else the structure that its codes mean."""
    kinds, regions = (
        [
            Code(code.get("CodeValue", ""), code.get("CodingSchemeDesignator", ""), "")
            for code in item.get(keyword, [])
        ]
        for keyword in ("SegmentedPropertyTypeCodeSequence", "AnatomicRegionSequence")
    )
    coded = [
        structure.title
        for structure, (own, region) in _CODES.items()
        if own in kinds and region in [*kinds, *regions]
    ]
    label = str(item.get("SegmentLabel", ""))
    return label if Structure.named(label) or not coded else coded[0]


def _described(structure: Structure, corrected: bool) -> highdicom.seg.SegmentDescription:
    kind, region = _CODES[structure]
    return highdicom.seg.SegmentDescription(
        segment_number=structure.value,
        segment_label=structure.title,
        segmented_property_category=_ANATOMY,
        segmented_property_type=kind,
        anatomic_regions=[region],
        algorithm_type="SEMIAUTOMATIC" if corrected else "AUTOMATIC",
        algorithm_identification=highdicom.AlgorithmIdentificationSequence(
            _MAKER, _NETWORK, VERSION
        ),
    )


def _context(frame: Frame, grid: Grid) -> Dataset:
    """The patient, the study and the series, with all that a SEG requires and nothing invalid."""
    context = Dataset()
    tags = frame.header.keys()
    for tag in [tag for tag in tags if tag.group in _CONTEXT_GROUPS and tag not in _COPIED_AS_IS]:
        with suppress(ValueError, *ERRORS):
            if _is_valid(element := frame.header[tag]):
                context.add(copy.deepcopy(element))
    context.StudyID = frame.text("StudyID")
    for keyword in _REQUIRED:
        context.setdefault(keyword, "")
    for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID"):
        setattr(context, keyword, _uid_of(frame, keyword, frame.text("PatientID"), str(grid)))
    context.SOPClassUID, context.Modality = uid.MRImageStorage, "MR"
    context.SliceThickness = context.SpacingBetweenSlices = round(float(grid.spacing[2]), 6)
    context.Rows, context.Columns = frame.header.Rows, frame.header.Columns
    return context


def _is_valid(element: DataElement) -> bool:
    """Raises `ValueError` for a date or a time that has been overwritten."""
    if parse := {"DA": DA, "TM": TM}.get(element.VR):
        parse(str(element.value or ""))
    if element.keyword == "PatientSex":
        return element.value in ("M", "F", "O")
    return not element.keyword.endswith("CodeSequence") or all(
        item.get("CodingSchemeDesignator") and item.get("CodeMeaning") for item in element.value
    )


def _stand_in(context: Dataset, frames: list[Frame], k: int) -> Dataset:
    """A classic image for a frame. highdicom takes those, or one multi-frame file, and no mix."""
    image = Dataset()
    image.update(context)
    image.add_new("SOPInstanceUID", "UI", str(k))
    for group, keyword in (
        ("PlanePositionSequence", "ImagePositionPatient"),
        ("PlaneOrientationSequence", "ImageOrientationPatient"),
        ("PixelMeasuresSequence", "PixelSpacing"),
    ):
        # highdicom wants one orientation to the last digit, which scanners do not keep to.
        source = frames[k if keyword == "ImagePositionPatient" else 0]
        image.add_new(keyword, "DS", list(source.get(group, keyword)))
    return image


def _refer_to(frames: list[Frame], seg: Dataset) -> None:
    """Point the references at the real frames, in place of their stand-ins."""
    (series,) = seg.ReferencedSeriesSequence
    groups = seg.PerFrameFunctionalGroupsSequence

    def mend(reference: Dataset) -> Frame:
        frame = frames[int(reference.ReferencedSOPInstanceUID)]
        own = _uid_of(frame, "SOPInstanceUID", series.SeriesInstanceUID, frame.file.name)
        reference.ReferencedSOPInstanceUID = own
        reference.ReferencedSOPClassUID = frame.text("SOPClassUID") or uid.MRImageStorage
        return frame

    files = {mend(reference).file: reference for reference in series.ReferencedInstanceSequence}
    seg.SourceImageSequence = series.ReferencedInstanceSequence = list(files.values())
    sources = (group.DerivationImageSequence[0].SourceImageSequence[0] for group in groups)
    for reference in {id(source): source for source in sources}.values():  # frames share them
        if "PerFrameFunctionalGroupsSequence" in (frame := mend(reference)).header:
            reference.ReferencedFrameNumber = frame.index + 1


def _uid_of(frame: Frame, keyword: str, *seeds: str) -> str:
    """The file's own; or, where an anonymiser has spoilt it, one that is the same each time."""
    own = frame.text(keyword)
    return own if _UID.fullmatch(own) else _made_uid(keyword, own, *seeds)


def _made_uid(*seeds: str) -> str:
    return uid.generate_uid(entropy_srcs=list(seeds))
