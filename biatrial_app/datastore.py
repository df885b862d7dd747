"""The studies and their labels, as MONAI Label's `Datastore`."""

from io import BytesIO
from pathlib import Path
from typing import Any, NoReturn

from monailabel.interfaces.datastore import Datastore, DefaultLabelTag

from biatrial.annotation.loop import Loop
from biatrial.annotation.strategies import waiting
from biatrial.errors import ConflictError
from biatrial.server.context import parse_params
from biatrial.server.tasks import datastore
from biatrial.volumes.files import stem_of
from biatrial.workspace.users import ANONYMOUS

type Info = dict[str, Any]


class BiatrialDatastore(Datastore):  # type: ignore[misc]
    """A label's ID is its scan's. Nothing can be deleted or overwritten through it."""

    def __init__(self, loop: Loop, user: str = ANONYMOUS) -> None:
        self._loop = loop
        self._user = user

    def name(self) -> str:
        """The app's."""
        return datastore.NAME

    def description(self) -> str:
        """The app's."""
        return datastore.DESCRIPTION

    def status(self) -> Info:
        """How many scans there are, and how many are labelled."""
        return datastore.counts(self._loop.worklist.all())

    def json(self) -> Info:
        """Every scan with its labels."""
        return datastore.listing(self._loop.worklist.all())

    def refresh(self) -> None:
        """Look at the folder now."""
        self._loop.workspace.scans.refresh()

    def datalist(self) -> list[dict[str, str]]:
        """What any trainer may learn from: no locked or held-out patient, and no flagged label."""
        training = self._loop.training.plan(self._loop.settings.minutes).training
        return [{"image": str(each.scan), "label": str(each.label)} for each in training]

    def list_images(self) -> list[str]:
        """Every scan's ID."""
        return [scan.id for scan in self._loop.studies.all()]

    def get_labeled_images(self, label_tag: str | None = None, labels: Any = None) -> list[str]:
        """The scans that have a label."""
        return [status.scan.id for status in self._loop.worklist.all() if status.labelled]

    def get_unlabeled_images(self, label_tag: str | None = None, labels: Any = None) -> list[str]:
        """The scans that are waiting: not labelled, taken, set aside or another person's."""
        access = self._loop.access_of(self._user)
        return [s.scan.id for s in waiting(self._loop.worklist.all()) if access.may_take(s.scan)]

    def get_image_uri(self, image_id: str) -> str:
        """The path of a scan's file, or of its folder of DICOM."""
        return str(self._loop.studies.file(self._loop.studies.get(image_id)))

    def get_image(self, image_id: str, params: Any = None) -> BytesIO:
        """The content of a scan's file."""
        return BytesIO(Path(self.get_image_uri(image_id)).read_bytes())

    def get_image_info(self, image_id: str) -> Info:
        """A scan's details."""
        return datastore.image_info(self._loop.worklist.one(image_id))

    def add_image(self, image_id: str, image_filename: str, image_info: Info) -> str:
        """Add a scan, and return its ID."""
        path = Path(image_filename)
        return self._loop.studies.add(image_id or stem_of(path.name), path).id

    def get_labels_by_image_id(self, image_id: str) -> dict[str, str]:
        """The IDs of a scan's labels, by tag."""
        return dict.fromkeys(datastore.tags_of(self._loop.worklist.one(image_id)), image_id)

    def get_label_by_image_id(self, image_id: str, tag: str) -> str:
        """A label's ID; empty if there is no such label."""
        return self.get_labels_by_image_id(image_id).get(tag, "")

    def get_label_uri(self, label_id: str, label_tag: str) -> str:
        """The newest revision's path; with the tag `original`, the draft's if there is none."""
        or_draft = label_tag == DefaultLabelTag.ORIGINAL
        return str(self._loop.clients.label(label_id, ANONYMOUS, or_draft))

    def get_label(self, label_id: str, label_tag: str, params: Any = None) -> BytesIO:
        """The content of that file."""
        return BytesIO(Path(self.get_label_uri(label_id, label_tag)).read_bytes())

    def get_label_info(self, label_id: str, label_tag: str) -> Info:
        """A label's details, with the scan's revisions."""
        return datastore.label_info(self._loop, label_id, label_tag)

    def save_label(
        self, image_id: str, label_filename: str, label_tag: str, label_info: Info
    ) -> str:
        """Store a correction as a new revision."""
        if label_tag != DefaultLabelTag.FINAL:
            raise ConflictError("Only `final` labels are stored. Serve other drafts with `drafts`.")
        path, params = Path(label_filename), parse_params(datastore.LabelParams, label_info)
        return datastore.save_label(self._loop, image_id, path, path.name, params)["label"]

    def update_image_info(self, image_id: str, info: Info) -> None:
        """Nothing is kept: strategies note here what they have offered, and leases do that job."""

    def _refuse(self, *arguments: object, **options: object) -> NoReturn:
        raise ConflictError(
            "This datastore only adds scans and labels. See `biatrial purge` and `biatrial export`."
        )

    set_name = set_description = update_label_info = _refuse
    remove_image = remove_label = get_dataset_archive = _refuse
