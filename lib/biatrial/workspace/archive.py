"""A DICOMweb archive as the source of scans, and as the place where corrections go back.

A series is fetched when it is first needed, and kept in the workspace.
"""

import logging
import os
import re
import shutil
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import requests
from dicomweb_client.web import DICOMwebClient
from pydicom import Dataset

from biatrial.datasets.manifest import Entry
from biatrial.errors import ArchiveError, BiatrialError, ConflictError
from biatrial.storage import atomic
from biatrial.volumes.files import write_volume
from biatrial.volumes.formats.choosing import LEAST_SLICES
from biatrial.volumes.labels import read_label
from biatrial.workspace.sources import Found

_PAGE = 500
_TIMEOUT_SECONDS = (5, 120)
_LISTING_SECONDS = 10
_LISTING_PAUSE_FACTOR = 20
_FIELDS = ("PatientID", "InstitutionName", "SeriesDescription", "NumberOfSeriesRelatedInstances")
_UID = re.compile(r"[0-9][0-9.]{0,63}")

logger = logging.getLogger(__name__)


class Archive:
    """The MR series of an archive. A scan's path and ID are its SeriesInstanceUID."""

    def __init__(self, url: str, home: Path) -> None:
        self.root = home.resolve() / "archive"
        self.root.mkdir(parents=True, exist_ok=True)
        parts = urlsplit(url)
        if parts.username:
            raise BiatrialError(
                "The archive's address holds a login, which other users of this machine can see. "
                "Set MONAI_LABEL_DICOMWEB_USERNAME and MONAI_LABEL_DICOMWEB_PASSWORD instead."
            )
        session = requests.Session()
        session.request = partial(session.request, timeout=_TIMEOUT_SECONDS)  # type: ignore[method-assign]
        if user := os.environ.get("MONAI_LABEL_DICOMWEB_USERNAME"):
            session.auth = user, os.environ.get("MONAI_LABEL_DICOMWEB_PASSWORD", "")
        self._url = url.rstrip("/")
        self._client = DICOMwebClient(self._url, session)
        self._client.set_http_retry_params(retry=False)
        self._listed: dict[str, Found] | ArchiveError = {}
        self._listed_until = 0.0
        self._fetching: dict[str, threading.Lock] = defaultdict(threading.Lock)

    def listing(self) -> dict[str, Found]:
        """The volumes. A listing, or a failure, stands for a while, so few requests wait."""
        if (began := time.monotonic()) > self._listed_until:
            try:
                self._listed = self._volumes()
            except ArchiveError as error:
                logger.warning("%s", error)
                self._listed = error
            pause = _LISTING_SECONDS + _LISTING_PAUSE_FACTOR * (time.monotonic() - began)
            self._listed_until = time.monotonic() + pause
        if isinstance(self._listed, ArchiveError):
            raise self._listed.with_traceback(None)
        return self._listed

    def is_current(self, path: str, stamp: str | None) -> bool:
        """A listed series is taken as current, so that work goes on while the archive is down."""
        return stamp is not None

    def file(self, path: str, stamp: str | None) -> Path:
        """The series' folder, fetched if need be."""
        study, _, count = (stamp or "").partition(" ")
        folder = self.root / path / count
        with self._fetching[path]:
            if stamp and not folder.is_dir():
                is_first = not folder.parent.exists()
                shutil.rmtree(folder.parent, ignore_errors=True)
                with atomic(folder) as staged:
                    self._fetch(study, path, staged)
                if is_first:
                    self._fetch_label(study, path)
        return folder

    def add(self, scan_id: str, upload: Path) -> None:
        """Refuse: scans come from the archive."""
        raise ConflictError("This server's scans are in a DICOMweb archive. Send the scan there.")

    def forget(self, path: str) -> None:
        """Delete the copy of a series."""
        shutil.rmtree(self.root / path, ignore_errors=True)

    def store(self, segmentation: Dataset) -> None:
        """Send a SEG."""
        with self._asking():
            if self._client.store_instances([segmentation]).get("FailedSOPSequence"):
                raise ArchiveError(f"{self._url}: it refused a SEG. See the archive's own log.")

    def _volumes(self) -> dict[str, Found]:
        """The MR series of one instance, which may have many frames, or of a dozen and more."""
        listed = {}
        for series in self._search(Modality="MR"):
            count = int(series.get("NumberOfSeriesRelatedInstances") or 1)
            study, uid = series.StudyInstanceUID, series.SeriesInstanceUID
            if not 1 < count < LEAST_SLICES and _UID.fullmatch(study) and _UID.fullmatch(uid):
                listed[uid] = Found(f"{study} {count}", Entry.from_tags(series))
        if not listed:
            logger.warning("%s lists no series with Modality=MR that is a volume.", self._url)
        return listed

    def _search(self, **filters: str) -> list[Dataset]:
        with self._asking():
            rows = self._client.search_for_series(
                search_filters=filters, fields=_FIELDS, limit=_PAGE, get_remaining=True
            )
            return list(map(Dataset.from_json, rows))

    def _fetch(self, study: str, series: str, folder: Path) -> None:
        folder.mkdir(parents=True)
        with self._asking():
            as_stored = (("application/dicom", "*"),)
            for number, instance in enumerate(self._client.iter_series(study, series, as_stored)):
                instance.save_as(folder / f"{number}.dcm")

    def _fetch_label(self, study: str, series: str) -> None:
        """Put the series' newest SEG that has our structures where outside labels are found."""
        with self._asking():
            found = [
                instance
                for row in self._search(Modality="SEG", StudyInstanceUID=study)
                for instance in self._client.iter_series(study, row.SeriesInstanceUID)
                if series
                in [s.SeriesInstanceUID for s in instance.get("ReferencedSeriesSequence", [])]
            ]
        file = self.root / series / "label.dcm"
        for instance in sorted(
            found, key=lambda s: (s.get("ContentDate", ""), s.get("ContentTime", ""))
        ):
            instance.save_as(file)
            try:
                write_volume(read_label(file), self.root / f"labels/final/{series}.nii.gz")
            except BiatrialError:
                logger.info("A SEG of %s is not of the atria, and is left alone.", series)
        file.unlink(missing_ok=True)

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except (requests.RequestException, ValueError) as error:
            status = getattr(getattr(error, "response", None), "status_code", None)
            if status in (401, 403):
                raise ArchiveError(
                    f"{self._url}: the archive refused the login. Set "
                    "MONAI_LABEL_DICOMWEB_USERNAME and MONAI_LABEL_DICOMWEB_PASSWORD."
                ) from None
            cause = f"answered {status}" if status else "does not answer as DICOMweb"
            raise ArchiveError(
                f"{self._url}: the archive {cause}. Check the address, and that it is running."
            ) from None
