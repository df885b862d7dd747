"""The model versions, as a team sees and chooses them."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from biatrial.errors import NotFoundError
from biatrial.text import counted
from biatrial.workspace.records import ScanRecord
from biatrial.workspace.versions import Version
from biatrial.workspace.withdrawals import Withdrawals
from biatrial.workspace.workspace import Workspace

_CARD = Path(__file__).with_name("model-card.md")


@dataclass(frozen=True)
class ModelSummary:
    """A version, with what a person should know of it."""

    version: Version
    #: How many scans it or its ancestors learned from, and the IDs of those that are here.
    learned: int
    scans: list[str]
    #: How the gate judged it, and any warning, in sentences.
    notes: list[str]


class Models:
    """Listing, serving and exporting."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._versions = workspace.versions

    def all(self, include: Callable[[ScanRecord], bool] | None = None) -> list[ModelSummary]:
        """Every version, oldest first. It names only the scans to `include`."""
        scans, summaries = list(filter(include, self._workspace.scans.all())), []
        for version in self._versions.all():
            learned = self._versions.learned_from(version.number)
            notes = version.verdict.summary() if version.verdict else []
            ids = [scan.id for scan in scans if scan.digest in learned]
            summaries.append(
                ModelSummary(version, len(learned), ids, notes + self.warnings(version.number))
            )
        return summaries

    def serving(self) -> tuple[int, dict[str, int]]:
        """The current version, and the sites that are held on another."""
        return self._versions.serving()

    def by_site(self) -> dict[str, int]:
        """The version that drafts each site's scans."""
        current, held = self.serving()
        sites = sorted({scan.site for scan in self._workspace.scans.all()})
        return {site: held.get(site, current) for site in sites}

    def serve(self, number: int, site: str | None = None) -> None:
        """Serve a version at one site, or everywhere."""
        if site is None:
            self._versions.serve(number)
        elif named := [each for each in self.by_site() if each.casefold() == site.casefold()]:
            self._versions.serve(number, named)
        else:
            sites = ", ".join(self.by_site())
            raise NotFoundError(f"There is no site {site!r}. The sites are {sites}.")

    @property
    def is_frozen(self) -> bool:
        """Whether the served version is kept, whatever is trained."""
        return self._versions.is_frozen

    def freeze(self) -> None:
        """Serve the current version at every site until `unfreeze`, as a study may need."""
        if not self.is_frozen:
            self._versions.serve(self.serving()[0])
            self._versions.set_frozen(True)

    def unfreeze(self) -> None:
        """Let the served version change again."""
        self._versions.set_frozen(False)

    def export(self, number: int, target: Path) -> list[str]:
        """Copy a version out, and return any warning about it."""
        self._versions.export(number, target, self._card(number))
        return self.warnings(number)

    def warnings(self, number: int) -> list[str]:
        """That a version has learned from patients who have since been locked, or withdrawn."""
        scans, learned = self._workspace.scans, self._versions.learned_from(number)
        locked = sum(s.locked and s.digest in learned for s in (*scans.all(), *scans.gone()))
        withdrawn = sum(map(Withdrawals(self._workspace.database).covers_voxels, learned))
        warnings = []
        if locked:
            warnings.append(
                f"Model {number} is contaminated: it or an ancestor learned from "
                f"{counted(locked, 'scan')} now locked for testing. Do not report its scores on "
                "them."
            )
        if withdrawn:
            warnings.append(
                f"Model {number} or an ancestor learned from {counted(withdrawn, 'scan')} for "
                "which consent has since been withdrawn."
            )
        return warnings

    def _card(self, number: int) -> str:
        """It has counts and scores, and no name of a scan, a patient or a site."""
        version = self._versions.get(number)
        results = version.verdict.sites.values() if version.verdict else ()
        scores = [f"At site {n}, {result.summary()}" for n, result in enumerate(results, start=1)]
        return _CARD.read_text().format(
            number=number,
            made=date.fromtimestamp(version.created).isoformat(),
            scans=len(self._versions.learned_from(number)),
            findings="\n".join(
                f"- {line}"
                for line in [*scores, *self.warnings(number)]
                or ["It was not trained in this workspace, and has not been judged there."]
            ),
        )
