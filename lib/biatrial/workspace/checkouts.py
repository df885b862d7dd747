"""What each person was given to work on, and their unsubmitted edits of it."""

import secrets
import time
from dataclasses import asdict, dataclass, replace

from biatrial.errors import NotFoundError
from biatrial.workspace.database import Database
from biatrial.workspace.records import ScanRecord

_KEPT_SECONDS = 90 * 24 * 3600


@dataclass(frozen=True)
class Base:
    """What an edit begins from: a revision, with the draft behind it; a draft; or nothing."""

    revision: int | None = None
    draft: int | None = None


@dataclass(frozen=True)
class Checkout:
    """A row of the `checkouts` table: one person's one opening of a scan."""

    id: str
    #: The scan's key.
    scan: str
    user: str
    #: Other clients, such as 3D Slicer, cannot name their checkout, and have one for each scan.
    in_viewer: bool
    opened: float
    #: The newest revision that the person knows of, or 0.
    seen: int
    revision: int | None
    draft: int | None
    #: The checkout whose edits this one goes on from, and how far those had come.
    parent: str | None = None
    parent_sequence: int | None = None
    #: The client counts its messages, so that a late one cannot undo a later one.
    sequence: int = 0
    submitted_minutes: float = 0
    #: It is for a second reading.
    blind: bool = False

    @property
    def base(self) -> Base:
        """What the person was given, or has last submitted."""
        return Base(self.revision, self.draft)


@dataclass(frozen=True)
class Autosave:
    """A row of the `autosaves` table. It is never learned from."""

    checkout: str
    saved: float
    #: Since the checkout was opened.
    minutes: float
    #: Run-length encoded, as is the next.
    label: bytes
    painted: bytes | None
    marks: str
    #: Set where the person has restored another label, and so left the checkout's base.
    restored_revision: int | None
    restored_draft: int | None
    #: A later checkout has gone on from it, or the person has dropped it.
    superseded: bool = False


class Checkouts:
    """A checkout belongs to one browser tab, so two tabs never write over one another."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(
        self,
        scan: ScanRecord,
        user: str,
        base: Base,
        seen: int,
        in_viewer: bool,
        parent: Checkout | None = None,
        blind: bool = False,
    ) -> Checkout:
        """Record what a person is given."""
        checkout = Checkout(
            secrets.token_hex(16), scan.key, user, in_viewer, time.time(), seen,
            base.revision, base.draft, blind=blind,
        )  # fmt: skip
        if parent:
            checkout = replace(checkout, parent=parent.id, parent_sequence=parent.sequence)
        with self._database.transaction():
            if not in_viewer:
                self._database.run(
                    "DELETE FROM checkouts WHERE scan = ? AND user = ? AND NOT in_viewer",
                    scan.key, user,
                )  # fmt: skip
            self._database.insert("checkouts", **asdict(checkout))
        return checkout

    def find(self, checkout_id: str | None) -> Checkout | None:
        """One checkout, if it exists."""
        return next(iter(self._where("id = ?", checkout_id)), None)

    def get(self, checkout_id: str) -> Checkout:
        """One checkout."""
        if (checkout := self.find(checkout_id)) is None:
            raise NotFoundError("The server no longer knows this scan as open. Reload the page.")
        return checkout

    def outside_viewer(self, scan: ScanRecord) -> list[Checkout]:
        """What each other client was last given of a scan, oldest first."""
        return self._where("scan = ? AND NOT in_viewer ORDER BY opened", scan.key)

    def with_edits(self, scan: ScanRecord, user: str, blind: bool) -> list[Checkout]:
        """A person's checkouts of a scan whose autosaves are not superseded, newest first."""
        return self._database.select(
            Checkout,
            "checkouts JOIN autosaves ON checkout = id "
            "WHERE scan = ? AND user = ? AND blind = ? AND NOT superseded ORDER BY saved DESC",
            scan.key, user, blind,
        )  # fmt: skip

    def autosave_of(self, checkout: Checkout) -> Autosave | None:
        """A checkout's edits."""
        found = self._database.select(Autosave, "autosaves WHERE checkout = ?", checkout.id)
        return found[0] if found else None

    def save(self, autosave: Autosave, sequence: int) -> bool:
        """Replace a checkout's edits. False means that a later message came first."""
        with self._database.transaction():
            if is_later := sequence > (checkout := self.get(autosave.checkout)).sequence:
                self._database.put("autosaves", **asdict(autosave))
                self._advance(checkout, sequence=sequence)
        return is_later

    def submitted(self, checkout: Checkout, base: Base, sequence: int, minutes: float) -> None:
        """Let a checkout go on from the revision that its edits have become."""
        with self._database.transaction():
            if sequence >= (checkout := self.get(checkout.id)).sequence:
                self._database.run("DELETE FROM autosaves WHERE checkout = ?", checkout.id)
            self._advance(
                checkout,
                seen=base.revision or 0,
                sequence=max(sequence, checkout.sequence),
                submitted_minutes=minutes,
                **asdict(base),
            )

    def supersede(self, checkout: Checkout) -> None:
        """Offer a checkout's edits no more, except to the tab that made them."""
        self._database.update("autosaves", {"checkout": checkout.id}, superseded=True)

    def prune(self) -> None:
        """Forget the viewer's old checkouts, unless they have edits that are still on offer."""
        self._database.run(
            "DELETE FROM checkouts WHERE in_viewer AND id NOT IN "
            "(SELECT checkout FROM autosaves WHERE NOT superseded) AND opened < ?",
            time.time() - _KEPT_SECONDS,
        )

    def _advance(self, checkout: Checkout, **changes: object) -> None:
        self._database.update("checkouts", {"id": checkout.id}, **changes)
        parent = self.find(checkout.parent)
        if parent and parent.sequence == checkout.parent_sequence:
            self.supersede(parent)

    def _where(self, condition: str, *values: object) -> list[Checkout]:
        return self._database.select(Checkout, f"checkouts WHERE {condition}", *values)
