"""Model versions, which never change, and which of them each site is served."""

import shutil
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from biatrial.errors import ConflictError, NotFoundError
from biatrial.storage import atomic, require_vacant
from biatrial.workspace.database import Database
from biatrial.workspace.verdicts import Verdict

_OTHER_SITES = ""


@dataclass(frozen=True)
class Version:
    """A row of the `versions` table. One from elsewhere has no parent and no verdict."""

    number: int
    parent: int | None
    created: float
    verdict: Verdict | None


class Versions:
    """One line of models. Sites follow the current version unless they are held on another."""

    def __init__(self, database: Database, home: Path) -> None:
        self._database = database
        self._folder = home / "models"

    def add(self, source: Path, parent: int | None = None, verdict: Verdict | None = None) -> int:
        """Copy a model folder in as a new version, and serve it where it passed the gate."""
        from biatrial.segmentation.model import Model  # it imports torch

        model = Model.load(source)
        with self._database.transaction():
            number = len(self.all()) + 1
            shutil.rmtree(self.folder(number), ignore_errors=True)  # left by a crash just here
            model.save(self.folder(number))
            stored = verdict and verdict.model_dump_json()
            self._database.insert(
                "versions", number=number, parent=parent, created=time.time(), verdict=stored
            )
            for digest in model.lineage.scans:
                self._database.insert("learned", version=number, digest=digest)
            if self.is_frozen:
                return number
            if verdict is None:
                self.serve(number)
            elif verdict.is_progress:
                held = {
                    s: self.served_at(s) for s, result in verdict.sites.items() if not result.passed
                }
                self.serve(number, [_OTHER_SITES, *verdict.sites])
                for site, version in held.items():
                    self.serve(version, [site])
                self._database.run(
                    "DELETE FROM serving WHERE site != ? AND version = ?", _OTHER_SITES, number
                )
        return number

    def begin(self, model: Path | None = None) -> None:
        """Have the starter as the first version. Add and serve `model`, unless it is a version."""
        if model or not self.all():
            from biatrial.segmentation.model import STARTER, identity  # it imports torch

            with self._database.transaction():
                if not self.all():
                    self.add(STARTER)
            folders = filter(Path.exists, (self.folder(v.number) for v in self.all()))
            if model and identity(model) not in set(map(identity, folders)):
                self.add(model)

    def all(self) -> list[Version]:
        """Every version, oldest first."""
        return [
            Version(number, parent, created, verdict and Verdict.model_validate_json(verdict))
            for number, parent, created, verdict in self._database.run(
                "SELECT number, parent, created, verdict FROM versions ORDER BY number"
            )
        ]

    def get(self, number: int) -> Version:
        """One version."""
        self._require(number)
        return self.all()[number - 1]

    def folder(self, number: int) -> Path:
        """A version's model folder."""
        return self._folder / str(number)

    def learned_from(self, number: int) -> set[str]:
        """The digests of the scans that a version or its ancestors learned from."""
        rows = self._database.run("SELECT digest FROM learned WHERE version = ?", number)
        return {digest for (digest,) in rows}

    def serving(self) -> tuple[int, dict[str, int]]:
        """The current version, and the sites that are held on another."""
        held = dict(map(tuple, self._database.run("SELECT site, version FROM serving")))
        return held.pop(_OTHER_SITES), held

    @property
    def is_frozen(self) -> bool:
        """Whether what is served may not change."""
        return bool(self._database.setting("frozen"))

    def set_frozen(self, is_frozen: bool) -> None:
        """Store that."""
        self._database.put("settings", name="frozen", value=is_frozen)

    def served_at(self, site: str) -> int:
        """The version that drafts a site's scans."""
        current, held = self.serving()
        return held.get(site, current)

    def serve(self, number: int, sites: Iterable[str] | None = None) -> None:
        """Serve a version at some sites, or everywhere."""
        self._require(number)
        with self._database.transaction():
            if self.is_frozen:
                raise ConflictError(
                    "The served model is frozen. Run `biatrial models --no-freeze`."
                )
            if sites is None:
                self._database.run("DELETE FROM serving")
            for site in [_OTHER_SITES] if sites is None else sites:
                self._database.put("serving", site=site, version=number)

    def export(self, number: int, target: Path, card: str) -> None:
        """Copy a version out, with its card. It holds weights and hashes: no scan, and no name."""
        self._require(number)
        require_vacant(target)
        with atomic(target) as staged:
            self.folder(number).copy(staged)
            (staged / "README.md").write_text(card)

    def _require(self, number: int) -> None:
        count = len(self.all())
        if not 1 <= number <= count:
            raise NotFoundError(f"There is no model version {number}. Choose from 1 to {count}.")
