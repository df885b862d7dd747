"""A DICOMweb archive as the source of scans, and as the place where corrections go back.

A series is fetched when it is first needed, and kept in the workspace.
"""

import logging
import re
import shutil
import threading
import time
from collections import defaultdict
from pathlib import Path

from pydicom import Dataset

from biatrial.datasets.manifest import find_manifest, read_manifest, scan_key
from biatrial.errors import ArchiveError, BiatrialError, ConflictError
from biatrial.storage import atomic
from biatrial.volumes.files import write_volume
from biatrial.volumes.formats.choosing import ANOTHER_IS_LGE, LEAST_SLICES, Summary, doubts
from biatrial.volumes.formats.frames import Frame
from biatrial.volumes.labels import import_label
from biatrial.volumes.origin import Origin
from biatrial.workspace.dicomweb import Client
from biatrial.workspace.sources import Found

_LISTING_SECONDS = 10
#: A request that is made unasked may take up to a twentieth of the time.
_PAUSE_FACTOR = 20
_UID = re.compile(r"[0-9][0-9.]{0,63}")
#: In a series' folder, once the archive has answered whether it has a label of it.
_ASKED = "asked-for-label"

logger = logging.getLogger(__name__)


class Archive:
    """The LGE series of an archive. A scan's path and ID are its SeriesInstanceUID."""

    def __init__(self, url: str, home: Path) -> None:
        self.root = home.resolve() / "archive"
        self.root.mkdir(parents=True, exist_ok=True)
        #: Why a SEG has not been stored, by its scan's key.
        self.unsent: dict[str, str] = {}
        self._client = Client(url)
        self._listed: dict[str, Found] | ArchiveError = {}
        self._listed_until = self._no_asking_until = 0.0
        self._summaries: dict[tuple[str, int], Summary] = {}
        self._fetching: dict[str, threading.Lock] = defaultdict(threading.Lock)

    def listing(self) -> dict[str, Found]:
        """The volumes. A listing, or a failure, stands for a while, so few requests wait."""
        if (began := time.monotonic()) > self._listed_until:
            try:
                self._listed = self._volumes()
            except ArchiveError as error:
                logger.warning("%s", error)
                self._listed = error
            pause = _LISTING_SECONDS + _PAUSE_FACTOR * (time.monotonic() - began)
            self._listed_until = time.monotonic() + pause
        if isinstance(self._listed, ArchiveError):
            raise self._listed.with_traceback(None)
        return self._listed

    def is_current(self, path: str, stamp: str | None) -> bool:
        """A listed series is taken as current, so that work goes on while the archive is down."""
        return stamp is not None

    def file(self, path: str, stamp: str | None) -> Path:
        """The series' folder, fetched if need be.

        Raises:
            ArchiveError: if the archive does not deliver all of it. Nothing is kept.
        """
        study, _, count = (stamp or "").partition(" ")
        folder = self.root / path / count
        with self._fetching[path]:
            if stamp and len(list(folder.glob("*.dcm"))) < int(count):
                shutil.rmtree(folder.parent, ignore_errors=True)
                with atomic(folder) as staged:
                    self._fetch(study, path, int(count), staged)
            if stamp:
                self._ask_for_label(study, path)
        return folder

    def add(self, scan_id: str, upload: Path) -> None:
        """Refuse: scans come from the archive."""
        raise ConflictError("This server's scans are in a DICOMweb archive. Send the scan there.")

    def store(self, segmentation: Dataset) -> None:
        """Send a SEG."""
        self._client.store(segmentation)

    def _volumes(self) -> dict[str, Found]:
        """Each study's LGE, or its candidates; and any series that is in use, or in the table."""
        studies: dict[str, dict[str, Dataset]] = defaultdict(dict)
        for row in self._client.series(Modality="MR"):
            study, uid = row.get("StudyInstanceUID") or "", row.SeriesInstanceUID
            if _UID.fullmatch(study) and _UID.fullmatch(uid):
                studies[study][uid] = row
        named, listed = read_manifest(find_manifest(self.root)).rows, {}
        for study, rows in studies.items():
            likely = doubts({uid: self._summary(row) for uid, row in rows.items()})
            for uid, row in rows.items():
                is_used = any(self.root.glob(f"{uid}/[0-9]*"))
                if is_used and not (self.root / uid / _ASKED).exists():
                    with self._fetching[uid]:
                        self._ask_for_label(study, uid)
                if uid in likely or is_used or scan_key(uid) in named:
                    doubt = likely.get(uid, ANOTHER_IS_LGE)
                    listed[uid] = Found.dicom(f"{study} {_count(row) or 1}", row, doubt)
        if not listed:
            logger.warning(
                "%s lists no series with Modality=MR that is a volume.", self._client.url
            )
        return listed

    def _summary(self, row: Dataset) -> Summary:
        """One image's tags are asked for once, and only if the series may be the LGE."""
        key = row.SeriesInstanceUID, (count := _count(row))
        if key not in self._summaries:
            summary = Frame(Path(), row).summary(count or LEAST_SLICES)
            is_small = 1 < count < LEAST_SLICES and not summary.is_named_lge
            if not is_small and not summary.is_named_otherwise:
                image = self._client.one_instance(row.StudyInstanceUID, row.SeriesInstanceUID)
                image.update(row)
                frame = Frame(Path(), image)
                is_known = count and "SOPInstanceUID" in image
                summary = frame.summary(
                    count * frame.count if is_known else max(count, LEAST_SLICES)
                )
            self._summaries[key] = summary
        return self._summaries[key]

    def _fetch(self, study: str, series: str, listed: int, folder: Path) -> None:
        folder.mkdir(parents=True)
        if listed == 1:  # or the archive gave no count
            listed = len(self._client.instances(study, series)) or 1
        received = 0
        for received, instance in enumerate(self._client.retrieve(study, series), 1):
            instance.save_as(folder / f"{received}.dcm")
        if received < listed:
            raise ArchiveError(
                f"{series}: the archive sent {received} of its {listed} images, so it is not kept. "
                "Open it again; if that fails too, see the archive's own log."
            )

    def _ask_for_label(self, study: str, series: str) -> None:
        """Until it is answered. A failure does not hold up work on the scan."""
        asked = self.root / series / _ASKED
        if asked.exists() or (began := time.monotonic()) < self._no_asking_until:
            return
        try:
            self._fetch_label(study, series)
            asked.touch()
        except ArchiveError as error:
            logger.warning("%s: any label of it will be asked for again. %s", series, error)
            waited = time.monotonic() - began
            self._no_asking_until = time.monotonic() + _PAUSE_FACTOR * waited * (waited > 1)

    def _fetch_label(self, study: str, series: str) -> None:
        """Put the series' newest SEG that has our structures where outside labels are found.

        A model's own draft is no label, and a label that was made here meanwhile stays.
        """
        target, file = self.root / f"labels/final/{series}.nii.gz", self.root / series / "label.dcm"
        if target.exists():
            return
        found = []
        for row in self._client.series(Modality="SEG", StudyInstanceUID=study):
            instances = list(self._client.retrieve(study, row.SeriesInstanceUID))
            if len(instances) < max(_count(row), 1):
                raise ArchiveError(f"{self._client.url}: it sent only part of a SEG.")
            found += [instance for instance in instances if series in _sources(instance)]
        for instance in sorted(found, key=_made, reverse=True):
            instance.save_as(file)
            try:
                imported = import_label(file, "its SEG")
            except BiatrialError:
                logger.info("%s: a SEG is left alone, not being of the atria alone.", series)
                continue
            finally:
                file.unlink()
            if imported.origin is not Origin.DRAFT and not target.exists():
                write_volume(imported.label, target, note=Origin.CORRECTION.seal(imported.label))


def _count(row: Dataset) -> int:
    return int(row.get("NumberOfSeriesRelatedInstances") or 0)


def _sources(seg: Dataset) -> list[str]:
    return [item.get("SeriesInstanceUID") for item in seg.get("ReferencedSeriesSequence", [])]


def _made(seg: Dataset) -> list[str]:
    return [str(seg.get(keyword) or "") for keyword in ("ContentDate", "ContentTime")]
