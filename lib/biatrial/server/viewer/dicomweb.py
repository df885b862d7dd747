"""Scans as the four DICOMweb routes that OHIF reads. Each is one study of axial LPS slices.

A study's UID is made from the scan's key and geometry, so it carries no name.
"""

import hashlib
import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Depends, Query, Request, Response
from isal import igzip
from numpy.typing import NDArray

from biatrial.annotation.studies import Studies
from biatrial.errors import NotFoundError
from biatrial.server.access import TheAccess
from biatrial.server.context import TheLoop
from biatrial.volumes.grid import FLIP_RAS_LPS, Box, Grid
from biatrial.volumes.volume import LabelMap, Volume
from biatrial.workspace.records import ScanRecord

_MR_IMAGE_STORAGE = "1.2.840.10008.5.1.4.1.1.4"
_FRAME_TYPE = "application/octet-stream; transfer-syntax=1.2.840.10008.1.2.1"
_GREYS = 4095
_OPEN_SCANS = 12
_GEOMETRY_BITS = 40


@dataclass(frozen=True)
class Stack:
    """A scan for display: its axes are LPS, and its values 12-bit greys."""

    uid: str
    volume: Volume

    @property
    def frames(self) -> NDArray[np.uint16]:
        """Indexed (k, j, i)."""
        return self.volume.voxels.T

    @cached_property
    def grid(self) -> Grid:
        """In DICOM's world, which is LPS."""
        return Grid(self.volume.grid.shape, FLIP_RAS_LPS @ self.volume.affine)

    def box_of(self, label: LabelMap) -> Box:
        """The indices around a label; all of them if it is empty."""
        if label.is_empty:
            return tuple(slice(0, size) for size in self.grid.shape)
        return label.reoriented("LPS").box

    def window_in(self, box: Box) -> tuple[float, float]:
        """The greys to show as black and as white, for a good view of a part."""
        black, white = np.percentile(self.frames[box[::-1]][:, ::2, ::2], (0.5, 99.8))
        return black, white * 1.15


class Stacks:
    """The scans that are open in viewers."""

    def __init__(self, studies: Studies) -> None:
        self._studies = studies
        self._made = lru_cache(_OPEN_SCANS)(self._make)

    def of(self, record: ScanRecord) -> Stack:
        """A verified scan's stack."""
        return self._made(_uid(record), record.key)

    def by_uid(self, uid: str) -> Stack:
        """The stack of a study, even if it was opened before the server last started."""
        key = _key_in(uid)
        if _uid(self._studies.stored(key)) != uid:
            raise NotFoundError("The scan's header has changed. Open it again from the worklist.")
        return self._made(uid, key)

    def _make(self, uid: str, key: str) -> Stack:
        scan = self._studies.read(self._studies.by_key(key)).reoriented("LPS")
        low, high = np.quantile(scan.voxels[::5, ::5].T, (0, 0.9999)).tolist()
        frames = np.empty(scan.voxels.shape[::-1], "<u2")
        for k, plane in enumerate(scan.voxels.T):
            greys = plane - low
            greys *= _GREYS / (high - low or 1)
            frames[k] = greys.clip(0, _GREYS, out=greys)
        return Stack(uid, Volume(frames.T, scan.affine, scan.name))


def _stacks(request: Request) -> Stacks:
    stacks: Stacks = request.app.state.stacks
    return stacks


TheStacks = Annotated[Stacks, Depends(_stacks)]


def _require_seen(request: Request, loop: TheLoop, access: TheAccess) -> None:
    uid = request.path_params.get("uid") or request.query_params.get("StudyInstanceUID", "")
    if access.is_limited and not access.sees_scan(loop.studies.stored(_key_in(uid))):
        raise NotFoundError("There is no such scan any more.")


router = APIRouter(prefix="/dicomweb/studies", dependencies=[Depends(_require_seen)])


@router.get("")
def studies(
    stacks: TheStacks, uid: Annotated[str, Query(alias="StudyInstanceUID")]
) -> list[dict[str, Any]]:
    """Find one study."""
    return series(stacks, uid)


@router.get("/{uid}/series")
def series(stacks: TheStacks, uid: str) -> list[dict[str, Any]]:
    """Its one series."""
    return [_header(stacks.by_uid(uid))]


@router.get("/{uid}/series/{series}/metadata")
def metadata(stacks: TheStacks, uid: str, series: str) -> list[dict[str, Any]]:
    """Each slice's header."""
    stack = stacks.by_uid(uid)
    return [_header(stack) | _instance(stack, k) for k in range(len(stack.frames))]


@router.get("/{uid}/series/{series}/instances/{instance}/frames/1")
def frame(stacks: TheStacks, uid: str, series: str, instance: str) -> Response:
    """One slice's pixels."""
    frames, number = stacks.by_uid(uid).frames, instance.rpartition(".")[2]
    if number not in map(str, range(1, len(frames) + 1)):
        raise NotFoundError("There is no such slice.")
    # A high byte is at most 0x0f, so the boundary's letters cannot occur in the pixels.
    head = f"--slice-boundary\r\nContent-Type: {_FRAME_TYPE}\r\n\r\n".encode()
    body = head + frames[int(number) - 1].tobytes() + b"\r\n--slice-boundary--"
    kind = 'multipart/related; type="application/octet-stream"; boundary=slice-boundary'
    return Response(igzip.compress(body), headers={"Content-Encoding": "gzip"}, media_type=kind)


def _uid(record: ScanRecord) -> str:
    geometry = int.from_bytes(hashlib.sha256(str(record.geometry).encode()).digest())
    return f"2.25.{int(record.key, 16) << _GEOMETRY_BITS | geometry % 2**_GEOMETRY_BITS}"


def _key_in(uid: str) -> str:
    number = uid.removeprefix("2.25.")
    return f"{int(number) >> _GEOMETRY_BITS:020x}" if re.fullmatch("[0-9]{1,39}", number) else ""


def _header(stack: Stack) -> dict[str, Any]:
    return _dicom_json({
        "0020000D": ("UI", stack.uid),  # StudyInstanceUID
        "0020000E": ("UI", f"{stack.uid}.1"),  # SeriesInstanceUID
        "00080060": ("CS", "MR"),  # Modality
    })  # fmt: skip


def _instance(stack: Stack, k: int) -> dict[str, Any]:
    grid = stack.grid
    spacing = grid.spacing.tolist()
    cosines = (grid.affine[:3, :2] / spacing[:2]).T.ravel().tolist()
    return _dicom_json({
        "00080016": ("UI", _MR_IMAGE_STORAGE),  # SOPClassUID
        "00080018": ("UI", f"{stack.uid}.1.{k + 1}"),  # SOPInstanceUID
        "00180050": ("DS", spacing[2]),  # SliceThickness
        "00200013": ("IS", k + 1),  # InstanceNumber
        "00200032": ("DS", *grid.to_world((0, 0, k)).tolist()),  # ImagePositionPatient
        "00200037": ("DS", *cosines),  # ImageOrientationPatient
        "00200052": ("UI", f"{stack.uid}.2"),  # FrameOfReferenceUID
        "00280002": ("US", 1),  # SamplesPerPixel
        "00280004": ("CS", "MONOCHROME2"),  # PhotometricInterpretation
        "00280010": ("US", grid.shape[1]),  # Rows
        "00280011": ("US", grid.shape[0]),  # Columns
        "00280030": ("DS", spacing[1], spacing[0]),  # PixelSpacing, between rows first
        "00280100": ("US", 16),  # BitsAllocated
        "00280101": ("US", 16),  # BitsStored
        "00280102": ("US", 15),  # HighBit
        "00280103": ("US", 0),  # PixelRepresentation
        "00281050": ("DS", _GREYS / 2),  # WindowCenter
        "00281051": ("DS", _GREYS),  # WindowWidth
    })  # fmt: skip


def _dicom_json(elements: dict[str, tuple[Any, ...]]) -> dict[str, Any]:
    return {tag: {"vr": kind, "Value": values} for tag, (kind, *values) in elements.items()}
