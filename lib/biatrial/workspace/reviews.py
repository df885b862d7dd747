"""What reviewers have decided, with who and when. Nothing here is ever changed."""

from dataclasses import dataclass
from enum import StrEnum

from biatrial.workspace.database import Database
from biatrial.workspace.records import ScanRecord


class Decision(StrEnum):
    """What a reviewer says of a revision."""

    APPROVED = "approved"
    RETURNED = "returned"
    REOPENED = "reopened"


@dataclass(frozen=True)
class Review:
    """A row of the `reviews` table."""

    #: The scan's key.
    scan: str
    revision: int
    decision: str
    reviewer: str
    created: float
    comment: str = ""
    #: The voxel that the comment is pinned to, in LPS order, as JSON.
    place: str | None = None


class Reviews:
    """The record of them."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, review: Review) -> None:
        """Record a decision."""
        self._database.insert("reviews", **vars(review))

    def of(self, scan: ScanRecord) -> list[Review]:
        """A scan's, oldest first."""
        return self._database.select(Review, "reviews WHERE scan = ? ORDER BY rowid", scan.key)

    def standing(self, scan: ScanRecord | None = None) -> dict[str, Review]:
        """The last decision on the newest revision of one scan or of each, by scan key."""
        found = self._database.select(
            Review,
            "reviews WHERE scan = ifnull(?, scan) AND revision = "
            "(SELECT max(number) FROM revisions WHERE revisions.scan = reviews.scan) "
            "ORDER BY rowid",
            scan.key if scan else None,
        )
        return {review.scan: review for review in found}
