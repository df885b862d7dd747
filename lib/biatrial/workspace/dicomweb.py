"""Talking to a DICOMweb archive, and not taking its word that an answer is whole."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import requests
from dicomweb_client.web import DICOMwebClient
from pydicom import Dataset
from pydicom.pixels.utils import get_expected_length

from biatrial.errors import ArchiveError, BiatrialError
from biatrial.volumes.formats.frames import ERRORS

_PAGE = 500
_TIMEOUT_SECONDS = (5, 120)
_AS_STORED = (("application/dicom", "*"),)
_SERIES_FIELDS = (
    "PatientID", "InstitutionName", "StudyDate", "SeriesDate", "SeriesDescription",
    "NumberOfSeriesRelatedInstances",
)  # fmt: skip
_INSTANCE_FIELDS = (
    "ImageType", "NumberOfFrames", "MRAcquisitionType", "SliceThickness", "SpacingBetweenSlices",
    "CardiacNumberOfImages",
)  # fmt: skip
_NOT_SUPPORTED = (400, 404, 405, 501)

logger = logging.getLogger(__name__)


class NotSupportedError(ArchiveError):
    """Asking again would not help."""


class Client:
    """The requests that biatrial makes. Any failure is an `ArchiveError`."""

    def __init__(self, url: str) -> None:
        if urlsplit(url).username:
            raise BiatrialError(
                "The archive's address holds a login, which other users of this machine can see. "
                "Set MONAI_LABEL_DICOMWEB_USERNAME and MONAI_LABEL_DICOMWEB_PASSWORD instead."
            )
        session = requests.Session()
        if user := os.environ.get("MONAI_LABEL_DICOMWEB_USERNAME"):
            session.auth = user, os.environ.get("MONAI_LABEL_DICOMWEB_PASSWORD", "")
        self.url = url.rstrip("/")
        self._web = DICOMwebClient(self.url, session, timeout=_TIMEOUT_SECONDS)
        self._web.set_http_retry_params(retry=False)

    def series(self, **filters: str) -> list[Dataset]:
        """Every series that matches."""
        search = partial(self._web.search_for_series, search_filters=filters, fields=_SERIES_FIELDS)
        return self._all_pages(search, "SeriesInstanceUID")

    def instances(self, study: str, series: str) -> list[Dataset]:
        """Every instance that a series is listed with."""
        return self._all_pages(
            partial(self._web.search_for_instances, study, series), "SOPInstanceUID"
        )

    def one_instance(self, study: str, series: str) -> Dataset:
        """What kind of images a series has; nothing, if the archive cannot say."""
        try:
            with self._asking():
                rows = self._web.search_for_instances(
                    study, series, limit=1, fields=_INSTANCE_FIELDS
                )
                return Dataset.from_json(rows[0] if rows else {})
        except NotSupportedError:
            return Dataset()

    def retrieve(self, study: str, series: str) -> Iterator[Dataset]:
        """A series' instances, once each, less any whose pixels were cut off on the way."""
        seen = set()
        with self._asking():
            for instance in self._web.iter_series(study, series, _AS_STORED):
                if _is_whole(instance) and instance.get("SOPInstanceUID") not in seen:
                    seen.add(instance.get("SOPInstanceUID"))
                    yield instance

    def store(self, instance: Dataset) -> None:
        """Send an instance. Unless the reply lists it as stored, it must be found there."""
        with self._asking():
            reply = self._web.store_instances([instance])
        stored = [
            row.get("ReferencedSOPInstanceUID") for row in reply.get("ReferencedSOPSequence", [])
        ]
        if not stored and not reply.get("FailedSOPSequence"):
            listed = self.instances(instance.StudyInstanceUID, instance.SeriesInstanceUID)
            stored = [row.SOPInstanceUID for row in listed]
        if instance.SOPInstanceUID not in stored or reply.get("FailedSOPSequence"):
            raise ArchiveError(f"{self.url}: it did not store a SEG. See the archive's own log.")

    def _all_pages(self, search: Callable[..., list[Any]], uid: str) -> list[Dataset]:
        found: dict[str, Dataset] = {}

        def adds(rows: list[Any]) -> bool:
            before = len(found)
            found.update(
                {row.get(uid): row for row in map(Dataset.from_json, rows) if row.get(uid)}
            )
            return len(found) > before

        with self._asking():
            offset = 0
            while adds(page := search(limit=_PAGE, offset=offset)):
                offset += len(page)
            if page and not adds(search()) and len(found) == _PAGE:  # it ignores `offset`
                logger.warning("%s: it lists no more than the first %d matches.", self.url, _PAGE)
        return list(found.values())

    @contextmanager
    def _asking(self) -> Iterator[None]:
        """A library's own message may quote a patient's details."""
        try:
            yield
        except (
            requests.RequestException,
            ValueError,
            LookupError,
            TypeError,
            EOFError,
            *ERRORS,
        ) as error:
            status = getattr(getattr(error, "response", None), "status_code", None)
            if status in (401, 403):
                raise ArchiveError(
                    f"{self.url}: the archive refused the login. Set "
                    "MONAI_LABEL_DICOMWEB_USERNAME and MONAI_LABEL_DICOMWEB_PASSWORD."
                ) from None
            cause = f"answered {status}" if status else "does not answer as DICOMweb"
            raise (NotSupportedError if status in _NOT_SUPPORTED else ArchiveError)(
                f"{self.url}: the archive {cause}. Check the address, and that it is running."
            ) from None


def _is_whole(instance: Dataset) -> bool:
    if "PixelData" not in instance:
        return not _is_image(instance)
    is_packed = instance["PixelData"].is_undefined_length
    return is_packed or len(instance.PixelData or b"") >= get_expected_length(instance)


def _is_image(instance: Dataset) -> bool:
    """Philips keeps objects with no pixels in a series too."""
    return "Image" in getattr(instance.get("SOPClassUID"), "name", "Image")
