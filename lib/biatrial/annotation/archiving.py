"""Sending corrections back to a DICOMweb archive. What is not sent is kept, and tried again."""

import logging
from datetime import datetime

from biatrial.annotation.mirroring import OUTSIDE_AUTHOR
from biatrial.errors import BiatrialError
from biatrial.volumes.formats import dicom_seg
from biatrial.workspace.archive import Archive
from biatrial.workspace.revisions import Revision
from biatrial.workspace.workspace import Workspace

logger = logging.getLogger(__name__)


class SegUploader:
    """Stores each revision as a DICOM-SEG of its own, oldest first."""

    def __init__(self, workspace: Workspace, archive: Archive) -> None:
        self._workspace = workspace
        self._archive = archive

    def send_one(self) -> bool:
        """Whether a revision was sent. The worklist shows why one was not."""
        unsent = self._archive.unsent
        for revision in self._workspace.revisions.all():
            if not revision.archived and revision.author != OUTSIDE_AUTHOR:
                try:
                    self._send(revision)
                except BiatrialError as error:
                    if str(error) not in unsent.values():
                        logger.warning("A label is kept, and will be sent later. %s", error)
                    unsent[revision.scan] = str(error)
                else:
                    unsent.pop(revision.scan, None)
                    return True
        return False

    def _send(self, revision: Revision) -> None:
        scans, revisions = self._workspace.scans, self._workspace.revisions
        scan = scans.by_key(revision.scan)
        label = revisions.read(scan, revision)
        identity = f"{revision.created} {revision.checksum}"
        series = scans.file(scan)
        made = datetime.fromtimestamp(revision.created)
        seg = dicom_seg.encode(
            label, series, identity, not revision.accepted, revision.number, made
        )
        self._archive.store(seg)
        revisions.mark_archived(revision)
