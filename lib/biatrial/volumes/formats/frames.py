"""DICOM files as frames: what each says of itself, whatever an anonymiser has left of it."""

import io
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.errors import BytesLengthException, InvalidDicomError

from biatrial.volumes.formats.choosing import Summary
from biatrial.volumes.formats.stored import MalformedError, is_dicom

ERRORS = (InvalidDicomError, BytesLengthException, NotImplementedError)

_GE_KINDS = {1: "PHASE", 2: "REAL", 3: "IMAGINARY"}
#: By whether a file is implicit, and whether it is little-endian.
_SYNTAXES: dict[tuple[bool | None, bool | None], uid.UID] = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}


@dataclass(frozen=True, eq=False)
class Frame:
    """One slice: a classic file, or one of a multi-frame file's."""

    file: Path
    header: Dataset
    index: int = 0

    def get(self, group: str, keyword: str) -> Any:
        """An attribute from this frame's functional group, the shared one, or the file itself."""
        own = self.header.get("PerFrameFunctionalGroupsSequence", [])[self.index : self.index + 1]
        holders = (*own, *self.header.get("SharedFunctionalGroupsSequence", []))
        places = [holder[group][0] for holder in holders if holder.get(group)]
        return next((p.get(keyword) for p in (*places, self.header) if keyword in p), None)

    def text(self, keyword: str) -> str:
        """An attribute of the file; empty if it has been removed."""
        return str(self.header.get(keyword) or "").strip()

    @property
    def count(self) -> int:
        """Of the frames in its file."""
        return int(self.header.get("NumberOfFrames") or 1)

    @property
    def is_segmentation(self) -> bool:
        """Whether it is of a DICOM-SEG, and so no scan's."""
        return "SegmentSequence" in self.header

    @cached_property
    def position(self) -> NDArray[np.float64]:
        """Of the first pixel, in LPS millimetres."""
        return self._numbers("PlanePositionSequence", "ImagePositionPatient", 3)

    @cached_property
    def axes(self) -> NDArray[np.float64]:
        """The steps along a row and down a column, and the unit normal, as columns."""
        cosines = self._numbers("PlaneOrientationSequence", "ImageOrientationPatient", 6)
        across, down = cosines.reshape(2, 3)
        height, width = self._numbers("PixelMeasuresSequence", "PixelSpacing", 2)
        return np.column_stack([across * width, down * height, np.cross(across, down)])

    @cached_property
    def is_placed(self) -> bool:
        """Whether it has a position, an orientation and a pixel spacing."""
        return bool(np.isfinite([self.position, *self.axes]).all() and self.axes.any(0).all())

    @property
    def rescale(self) -> tuple[float, float]:
        """The slope and the intercept of its stored values."""
        group = "PixelValueTransformationSequence"
        return self.get(group, "RescaleSlope") or 1, self.get(group, "RescaleIntercept") or 0

    @cached_property
    def image_type(self) -> tuple[str, ...]:
        """What kind of image it is, such as M or PHASE, wherever its vendor says so."""
        group = "MRImageFrameTypeSequence"
        kinds = [
            *np.ravel(self.get(group, "FrameType") or self.header.get("ImageType") or []),
            self.get(group, "ComplexImageComponent"),
        ]
        if self.text("Manufacturer").startswith("GE") and 0x0043102F in self.header:
            kind = self.header[0x0043102F].value  # bytes, where the file does not give its type
            kinds.append(_GE_KINDS.get(kind[0] if isinstance(kind, bytes) else kind))
        return tuple(str(kind).strip().upper() for kind in kinds if kind)

    @property
    def contrast(self) -> tuple[object, ...]:
        """What tells it from another image of the same slice, heartbeat and series."""
        echo = self.get("MREchoSequence", "EffectiveEchoTime") or self.text("EchoNumbers")
        return self.image_type, echo

    def summary(
        self, slices: int, step_mm: float | None = None, phases: int | None = None
    ) -> Summary:
        """Of the series that it stands for. What was not measured is taken from its own tags."""
        stated, thickness = (
            abs(float(np.nan_to_num(self._numbers("PixelMeasuresSequence", keyword, 1)[0]))) or None
            for keyword in ("SpacingBetweenSlices", "SliceThickness")
        )
        return Summary(
            patient=f"{self.text('PatientID')} {self.text('PatientName')}".casefold(),
            study=self.text("StudyInstanceUID"),
            description=self.text("SeriesDescription") or self.text("ProtocolName"),
            slices=slices,
            modality=self.text("Modality"),
            image_type=self.image_type,
            step_mm=step_mm or stated or thickness,
            thickness_mm=thickness,
            acquired_2d=self.text("MRAcquisitionType") == "2D",
            phases=phases or int(self.header.get("CardiacNumberOfImages") or 1),
        )

    def _numbers(self, group: str, keyword: str, count: int) -> NDArray[np.float64]:
        """Not numbers, if the attribute is missing or has been overwritten."""
        try:
            return np.array(self.get(group, keyword), float).reshape(count)
        except ValueError:
            return np.full(count, np.nan)


def read_dataset(file: Path, pixels: bool = False) -> Dataset:
    """A file's attributes, with or without the preamble and the header that old exports lack."""
    with file.open("rb") as stream:
        start = stream.read(132)
        stream.seek(0)
        is_cut = start.startswith(b"DICM") and not start.endswith(b"DICM")
        source = io.BytesIO(stream.read()[4:]) if is_cut else stream
        dataset = pydicom.dcmread(source, stop_before_pixels=not pixels, force=True)
    if not dataset.file_meta.get("TransferSyntaxUID"):
        dataset.file_meta.TransferSyntaxUID = _SYNTAXES[dataset.original_encoding]
    return dataset


def frames_of(file: Path) -> list[Frame]:
    """A file's frames; none if it is not DICOM, or holds no image."""
    if not is_dicom(file):
        return []
    header = read_dataset(file)
    if not (header.get("Rows") and header.get("Columns")):
        if header.file_meta.get("MediaStorageSOPClassUID") == uid.MRImageStorage:
            raise MalformedError("it ends before its image")
        return []
    count = len(header.get("PerFrameFunctionalGroupsSequence", [])) or 1
    return [Frame(file, header, index) for index in range(count)]
