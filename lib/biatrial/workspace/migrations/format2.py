"""Format 2: scans are their content, edits hang on checkouts, and withdrawals are keyed hashes."""

import hashlib
import json
import os
import secrets
import shutil
import struct
from contextlib import suppress
from pathlib import Path
from sqlite3 import Row

import nibabel
from nibabel.filebasedimages import ImageFileError

from biatrial.datasets.manifest import scan_key
from biatrial.storage import atomic, file_digest, stamp_of
from biatrial.volumes.files import stem_of
from biatrial.volumes.grid import Grid
from biatrial.workspace.database import Database
from biatrial.workspace.withdrawals import Withdrawals

_REBUILT = ("scans", "sides", "revisions", "outside_labels", "drafts", "serving", "tokens")
_PURGED = "consent withdrawn"
_MINUTES = struct.Struct("<d")


def migrate(database: Database, studies: Path) -> list[Path]:
    """Rebuild the tables. Autosaves move into the database."""
    for table in _REBUILT:
        database.run(f"ALTER TABLE {table} RENAME TO old_{table}")
    database.run_script(Path(__file__).with_suffix(".sql").read_text())
    database.insert("settings", name="secret", value=secrets.token_bytes())
    database.run_script("""
        INSERT INTO serving SELECT site, version FROM old_serving;
        INSERT INTO tokens SELECT hash, user, expires FROM old_tokens JOIN users ON name = user;
        INSERT INTO settings SELECT 'logins', 1 FROM users LIMIT 1;
    """)
    for (number,) in database.run("SELECT number FROM versions"):
        with suppress(FileNotFoundError):
            description = database.path.with_name("models") / str(number) / "model.json"
            for digest in json.loads(description.read_bytes())["lineage"]["scans"]:
                database.insert("learned", version=number, digest=digest)

    spare = []
    for row in database.run("SELECT * FROM old_scans LEFT JOIN old_sides ON scan = id"):
        spare += _Scan(database, row).migrate()
    for row in database.run("SELECT name, stamp FROM old_outside_labels"):
        _migrate_mirrored(database, studies / "labels/final" / row["name"], row["stamp"])
    for table in _REBUILT:
        database.run(f"DROP TABLE old_{table}")
    return spare


class _Scan:
    """One scan of format 1. It becomes several if its file changed between its labels."""

    def __init__(self, database: Database, row: Row) -> None:
        self._database, self._row = database, row
        self._key = _hashed(row["id"], 20)
        self._folder = database.path.with_name("scans") / self._key
        self._revisions = self._rows("old_revisions", "number")
        self._drafts = self._rows("old_drafts", "handed")
        known = [each["scan_digest"] for each in (*self._drafts, *self._revisions)]
        self._digest = row["digest"] or (known[-1] if known else None)
        self._spare: list[Path] = []

    def migrate(self) -> list[Path]:
        row = self._row
        # With labels still there, the words were typed as a reason, and nothing was purged.
        if row["set_aside"] == _PURGED and not self._revisions:
            withdrawals = Withdrawals(self._database)
            withdrawals.add_patient(row["patient"])
            withdrawals.add_scan(row["path"], row["stamp"] or "", self._digest)
            return []
        self._add_scan(self._key, self._digest, present=row["stamp"] is not None)
        keys = {self._digest: self._key}
        for revision in self._revisions:
            if (digest := revision["scan_digest"]) not in keys:
                keys[digest] = _hashed(f"{row['id']} {digest}", 20)
                self._add_scan(keys[digest], digest, present=False)
            self._add_revision(keys[digest], revision)
        handed_out = None
        for draft in (each for each in self._drafts if each["scan_digest"] == self._digest):
            if not draft["failure"]:
                file = f"draft-{_hashed(draft['origin'], 12)}.nii.gz"
                number = self._add_draft(self._key, draft["origin"], file)
                handed_out = number if draft["handed"] else handed_out
        self._add_checkouts(handed_out)
        return self._spare

    def _rows(self, table: str, order: str) -> list[Row]:
        query = f"SELECT * FROM {table} WHERE scan = ? ORDER BY {order}"
        return self._database.run(query, self._row["id"])

    def _add_scan(self, key: str, digest: str | None, present: bool) -> None:
        row = self._row
        is_named = row["patient"] != row["id"].casefold()
        self._database.insert(
            "scans",
            key=key,
            path=os.fsencode(row["path"]),
            stamp=(row["stamp"] or "") if key == self._key else "",
            present=present,
            digest=digest,
            table_row=scan_key(row["id"]) if row["split"] else None,
            patient_name=row["patient"] if is_named else "",
            locked=row["split"] == "test",
            **{name: row[name] for name in ("id", "site", "split", "held_out", "set_aside")},
        )

    def _add_revision(self, key: str, row: Row) -> None:
        label, draft = (f"revision-{row['number']}{kind}.nii.gz" for kind in ("", "-draft"))
        for name in (label, draft) if key != self._key else ():
            if (source := self._folder / name).exists():
                with atomic(self._folder.with_name(key) / name) as staged:
                    shutil.copyfile(source, staged)
                self._spare.append(source)
        origin = row["draft_origin"]
        kept = "number author created minutes checksum accepted dice added_path_mm flag confirmed"
        self._database.insert(
            "revisions",
            scan=key,
            geometry=_geometry_of(self._folder / label),
            draft=self._add_draft(key, origin, draft) if origin else None,
            draft_origin=origin,
            archived=row["archived"],
            **{name: row[name] for name in kept.split()},
        )

    def _add_draft(self, key: str, origin: str, file: str) -> int:
        """It is kept, but not served again, as this release drafts differently."""
        return self._database.insert(
            "drafts",
            scan=key,
            origin=origin,
            geometry=_geometry_of(self._folder / file),
            file=file,
            current=False,
            handed_out=True,
        )

    def _add_checkouts(self, draft: int | None) -> None:
        """Format 1 knew neither who was given a draft, nor what an autosave began from.

        A person's own submission ended their autosave. So one that is still there began from the
        newest revision if that is theirs; if not, it is taken to be older, and they will be asked.
        """
        database = self._database
        revisions = database.run(
            "SELECT number, author, draft FROM revisions WHERE scan = ? ORDER BY number", self._key
        )
        users = {name for (name,) in database.run("SELECT name FROM users")}
        users |= {"local", self._row["holder"], *(revision["author"] for revision in revisions)}
        for user in filter(None, users):
            base = {"seen": 0, "revision": None, "draft": draft}
            common = {"scan": self._key, "user": user, "opened": 0}
            if draft is not None:
                database.insert(
                    "checkouts", id=secrets.token_hex(16), in_viewer=False, **common, **base
                )
            file = self._folder / f"unfinished-{_hashed(f'{self._digest} {user}', 16)}.bin"
            if not file.is_file():
                continue
            if revisions and revisions[-1]["author"] == user:
                number = revisions[-1]["number"]
                base = {"seen": number, "revision": number, "draft": revisions[-1]["draft"]}
            checkout, content = secrets.token_hex(16), file.read_bytes()
            database.insert("checkouts", id=checkout, in_viewer=True, **common, **base)
            database.insert(
                "autosaves",
                checkout=checkout,
                saved=file.stat().st_mtime,
                minutes=_MINUTES.unpack_from(content)[0],
                label=content[_MINUTES.size :],
            )
            self._spare.append(file)


def _migrate_mirrored(database: Database, path: Path, stamp: str) -> None:
    """Format 1 knew a file by its time, which a copy changes, and also marked those it refused."""
    key = _hashed(stem_of(path.name), 20)
    own = database.run(
        "SELECT key, number, revisions.checksum, author FROM revisions JOIN scans ON key = scan "
        "WHERE id = ?",
        stem_of(path.name),
    )
    if not path.is_file() or not own:
        return
    checksum = file_digest(path)
    copied = next((row for row in own if row["checksum"] == checksum), None)
    was_kept = any((database.path.with_name("scans") / key).glob(f"outside-{checksum[:16]}*"))
    was_read = any(row["author"] == "labels/final" for row in own)
    if copied or (was_read and (was_kept or stamp_of(path) == stamp)):
        database.insert(
            "mirrored",
            name=os.fsencode(path.name),
            stamp=stamp_of(path),
            checksum=checksum,
            scan=(copied or own[-1])["key"],
            shows=copied and f"revision-{copied['number']}.nii.gz",
        )


def _geometry_of(path: Path) -> str:
    """From the header alone. A file that is lost has none, and is named when it is asked for."""
    try:
        image = nibabel.Nifti1Image.from_filename(path)
    except OSError, ImageFileError:
        return ""
    return Grid(image.shape[:3], image.affine).to_json()  # type: ignore[arg-type]


def _hashed(text: str, length: int) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:length]
