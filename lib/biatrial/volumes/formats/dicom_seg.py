"""DICOM Segmentation objects. Frames are placed by patient position, never by their order."""

import copy
from pathlib import Path

import highdicom
import numpy as np
from nibabel import affines
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid

from biatrial.version import VERSION
from biatrial.volumes.formats.dicom import ERRORS, Frame, Series, find_series, frames_in
from biatrial.volumes.formats.stored import MalformedError, Segment, Stored, check_size, reading
from biatrial.volumes.grid import FLIP_RAS_LPS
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
_SERIES_NUMBER = 9000
# A SEG must have these, if only empty. Anonymisers often remove them.
_REQUIRED = (
    "PatientID", "PatientName", "PatientBirthDate", "PatientSex",
    "AccessionNumber", "StudyID", "StudyDate", "StudyTime",
)  # fmt: skip


def read(path: Path, name: str) -> Stored:
    """Read a file, with a layer for each segment, on the slices between its first and last."""
    with reading(name, "DICOM-SEG", *ERRORS):
        frames = Series.of(list(frames_in([path]))).frames
        first, header = frames[0], frames[0].header
        depths = np.array([frame.position - first.position for frame in frames]) @ first.axes[:, 2]
        step = _slice_step(first, depths)
        slices = np.rint(depths / step).astype(int)
        if abs(depths / step - slices).max() > 0.05:
            raise MalformedError("its frames are not evenly spaced")
        numbers = [item.SegmentNumber for item in header.SegmentSequence]
        shape = (header.Columns, header.Rows, slices[-1] + 1, len(numbers))
        check_size(shape, name)
        check_size((header.Columns, header.Rows, int(header.NumberOfFrames)), name)

        pixels = highdicom.seg.segread(path).pixel_array.reshape(-1, header.Rows, header.Columns)
        half = header.get("MaximumFractionalValue", 1) / 2
        layers = np.zeros(shape, np.uint8, order="F")
        for frame, k in zip(frames, slices, strict=True):
            number = frame.get("SegmentIdentificationSequence", "ReferencedSegmentNumber")
            layers[:, :, k, numbers.index(number)] = half < pixels[frame.index].T
        axes = first.axes * (1, 1, step)
        if slices[-1]:
            axes[:, 2] = (frames[-1].position - first.position) / slices[-1]
        segments = [Segment(_title(item), 1, n) for n, item in enumerate(header.SegmentSequence)]
        return Stored(layers, FLIP_RAS_LPS @ affines.from_matvec(axes, first.position), segments)


def encode(label: LabelMap, scan: Path, identity: str, corrected: bool) -> Dataset:
    """A label of a DICOM scan as a SEG of its series.

    Args:
        label: the label.
        scan: the series' folder, or one of its files.
        identity: what the UIDs are made from, so that sending a label twice stores it once.
        corrected: whether a person has been over it.
    """
    series = find_series(scan, label.name)
    grid, frames = series.grid(label.name), series.frames
    voxels = label.placed_on(grid).voxels.T
    sources = [frame.header for frame in frames]
    if frames[0].file == frames[-1].file:  # highdicom wants a plane for each frame of that file
        sources, in_order = sources[:1], voxels
        voxels = np.zeros((sources[0].NumberOfFrames, *voxels.shape[1:]), np.uint8)
        voxels[[frame.index for frame in frames]] = in_order
    width, height, step = grid.spacing.round(6).tolist()
    uid = frames[0].header.SeriesInstanceUID
    return highdicom.seg.Segmentation(
        source_images=list(map(_as_source, sources)),
        pixel_array=voxels,
        segmentation_type="BINARY",
        segment_descriptions=[_described(structure, corrected) for structure in Structure],
        series_instance_uid=generate_uid(entropy_srcs=[uid, identity, "series"]),
        sop_instance_uid=generate_uid(entropy_srcs=[uid, identity, "instance"]),
        series_number=_SERIES_NUMBER,
        instance_number=1,
        series_description=f"biatrial {'correction' if corrected else 'draft'}",
        manufacturer="biatrial",
        manufacturer_model_name="biatrial",
        software_versions=VERSION,
        device_serial_number="none",
        pixel_measures=highdicom.PixelMeasuresSequence((height, width), step, step),
    )


def _slice_step(frame: Frame, depths: NDArray[np.float64]) -> float:
    stated = frame.get("PixelMeasuresSequence", "SpacingBetweenSlices")
    gaps = np.diff(np.unique(depths.round(2)))
    return abs(
        float(stated or min(gaps, default=frame.get("PixelMeasuresSequence", "SliceThickness")))
    )


def _title(item: Dataset) -> str:
    """A segment's label if it is one of ours, else the structure that its codes mean."""
    kind, *regions = (
        code.CodeValue
        for code in (
            *item.SegmentedPropertyTypeCodeSequence,
            *item.get("AnatomicRegionSequence", []),
        )
    )
    coded = [
        structure.title
        for structure, (own, region) in _CODES.items()
        if kind == own.value and region.value in (kind, *regions)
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
            "biatrial", _NETWORK, VERSION
        ),
    )


def _as_source(header: Dataset) -> Dataset:
    """A header with what highdicom requires, and without optional codes that are incomplete."""
    source = copy.deepcopy(header)
    for keyword in _REQUIRED:
        source.setdefault(keyword, "")
    if source.PatientSex not in ("M", "F", "O"):
        source.PatientSex = ""
    if "PerFrameFunctionalGroupsSequence" not in source:
        source.pop("NumberOfFrames", None)
    for element in list(source):
        if element.keyword.endswith("CodeSequence") and not all(
            item.get("CodingSchemeDesignator") and item.get("CodeMeaning") for item in element.value
        ):
            del source[element.tag]
    return source
