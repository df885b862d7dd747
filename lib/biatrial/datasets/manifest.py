"""`scans.csv`, in which a team gives each scan's patient, site and split."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Self

from biatrial.datasets.spreadsheet import Line, read_table
from biatrial.errors import TableError
from biatrial.storage import write_bytes
from biatrial.tables import as_csv
from biatrial.text import normalised_name
from biatrial.volumes.files import stem_of
from biatrial.volumes.finding import may_hold_scans

if TYPE_CHECKING:
    from pydicom import Dataset

MANIFEST = "scans.csv"

_FILE_NAME = re.compile(r"scans(\.(csv|tsv|txt))+", re.IGNORECASE)
_WORKBOOK_NAME = re.compile(r"scans(\.csv)?\.(xlsx?|xlsm|ods|numbers)", re.IGNORECASE)
# What anonymisers write for everybody.
_NOBODY = re.compile(r"anon(ym(ous|i[sz]ed))?|unknown|removed|none|n/a|0+", re.IGNORECASE)
_NUMBER = "(id|no|nr|num|number|code|name|uid|identifier)"
#: The headings that mean each field, in lower case with no separators.
_HEADINGS = {
    "id": rf"id|name|path|(scan|image|file|case|series|volume){_NUMBER}?",
    "patient": rf"mrn|pid|nhsnumber|(patient|pat|pt|subject|subj|participant|person){_NUMBER}?",
    "site": rf"(site|centre|center|hospital|institution){_NUMBER}?",
    "split": r"(data|dataset|traintest|trainvaltest)?(split|set|subset|partition)|traintest",
}


class Split(StrEnum):
    """What a scan may be used for."""

    #: The workspace decides.
    ANY = ""
    TRAIN = "train"
    VALIDATION = "validation"
    #: Locked out of all learning and of the gate.
    TEST = "test"


_SPLITS = {
    "": Split.ANY, "train": Split.TRAIN, "training": Split.TRAIN, "val": Split.VALIDATION,
    "valid": Split.VALIDATION, "validation": Split.VALIDATION, "test": Split.TEST,
    "testing": Split.TEST,
}  # fmt: skip


@dataclass(frozen=True)
class Entry:
    """What is known of a scan. An empty field was not given."""

    patient: str = ""
    site: str = ""
    split: Split = Split.ANY
    #: The table's other columns, by heading.
    columns: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def from_tags(cls, header: Dataset) -> Self:
        """What a DICOM header says."""
        patient, site = (str(header.get(k) or "").strip() for k in ("PatientID", "InstitutionName"))
        return cls("" if _NOBODY.fullmatch(patient) else patient, site)


@dataclass(frozen=True)
class Row:
    """A line of the table."""

    #: The file and the line, for messages.
    place: str
    scan: str
    entry: Entry


@dataclass(frozen=True)
class Manifest:
    """A table as it was understood. A patient or a site has one spelling: its first."""

    #: The heading that was taken for `id`, `patient`, `site` and `split`, where there is one.
    headings: Mapping[str, str] = field(default_factory=dict)
    #: By `scan_key`.
    rows: Mapping[str, Row] = field(default_factory=dict)
    #: The `patient_key` of each patient that a row marks `test`, whether or not its scan exists.
    locked: frozenset[str] = frozenset()

    def match(self, paths: Mapping[str, str]) -> dict[str, str]:
        """The key of each scan's row, for scans given as paths by ID.

        A row may leave out the subfolder, if no other scan has that file name.
        """
        names = {scan: scan_key(path.rpartition("/")[2]) for scan, path in paths.items()}
        counts, found = Counter(names.values()), {}
        for scan, name in names.items():
            if (key := scan_key(scan)) in self.rows:
                found[scan] = key
            elif name in self.rows and counts[name] == 1:
                found[scan] = name
        return found

    def require_locks_placed(self, matched: Collection[str], unlisted: Collection[str]) -> None:
        """Refuse to learn from scans that have no row while a `test` row has no scan.

        Args:
            matched: the keys of the rows whose scans are known.
            unlisted: the scans to be learned from that have no row.
        """
        for key, row in self.rows.items() if unlisted else ():
            if row.entry.split is Split.TEST and key not in matched:
                raise TableError(
                    f"{row.place}: {row.scan} is locked for testing, but no scan "
                    f"has that name, so it could mean {min(unlisted)}, which has no row. Correct "
                    "the ID, or give every scan a row."
                )


def scan_key(name: str) -> str:
    """What a scan's ID and a row that means it have in common, however the row is typed."""
    return _as_typed(re.sub(r"[/\\]", "__", stem_of(name.strip().removeprefix("./"))))


def patient_key(name: str) -> str:
    """What the spellings of a patient have in common, or they could be on both sides of a split."""
    return _as_typed(name)


def locked_patients(entries: Iterable[Entry], manifest: Manifest) -> set[str]:
    """The `patient_key` of those who are kept for testing: one `test` row locks all their scans."""
    return {patient_key(e.patient) for e in entries if e.split is Split.TEST} | manifest.locked


def find_manifest(folder: Path) -> Path | None:
    """A folder's table, in any letter case.

    Raises:
        TableError: if there are two, or only a workbook.
    """
    files = sorted(folder.glob("scans.*", case_sensitive=False))
    tables = [path for path in files if _FILE_NAME.fullmatch(path.name)]
    tables = [path for path in tables if path.suffix.lower() == ".csv"] or tables
    if len(tables) > 1:
        raise TableError(f"{tables[0].name}: {tables[1].name} is there too. Keep one.")
    workbooks = [path for path in files if _WORKBOOK_NAME.fullmatch(path.name)]
    if workbooks and not tables:
        raise TableError(f"{workbooks[0].name}: a workbook is not read. Save it as {MANIFEST}.")
    return tables[0] if tables else None


def read_manifest(path: Path | None) -> Manifest:
    """Read a table. With no file, it is empty.

    Raises:
        TableError: where it could be read in two ways.
    """
    if path is None:
        return Manifest()
    headings, lines = read_table(path, _is_header, "id,patient,site,split")
    fields = _fields(headings, lines, path.name)
    others = [name for name in headings if name and name not in fields.values()]
    rows: dict[str, Row] = {}
    locked: set[str] = set()
    patients: dict[str, str] = {}
    sites: dict[str, str] = {}
    for line in lines:
        scan, patient, site, split = (line.cells.get(fields.get(f, "\0"), "") for f in _HEADINGS)
        where = f"{path.name}, line {line.number}"
        if (known := _split_named(split)) is None:
            raise TableError(
                f"{where}: the split {split!r} is unknown. Write train, validation or test, or "
                "leave it empty."
            )
        if known is not Split.TEST and _has_misplaced_lock(line, fields):
            raise TableError(
                f"{where}: 'test' is not in a column `split`. Give the row a cell for each heading."
            )
        if known is Split.TEST and patient:
            locked.add(patient_key(patient))
        elif known is Split.TEST and not scan:
            raise TableError(f"{where}: it says test, but of no scan or patient. Add the ID.")
        if scan:
            entry = Entry(
                patients.setdefault(patient_key(patient), patient.removeprefix("'")),
                sites.setdefault(site.casefold(), site),
                known,
                {name: line.cells.get(name, "") for name in others},
            )
            if rows.setdefault(scan_key(scan), Row(where, scan, entry)).entry != entry:
                raise TableError(f"{where}: {scan} has two rows. Remove one.")
    manifest = Manifest(fields, rows, frozenset(locked))
    if "patient" not in fields:
        _require_no_hidden_patients(manifest, others, path.name)
    return manifest


def tables_in(studies: Path) -> list[Path]:
    """A studies folder's table, and those that sites have sent along in their subfolders."""
    inner = sorted(studies.glob(f"*/{MANIFEST}"))
    tables = [find_manifest(studies), *(t for t in inner if may_hold_scans(t.parent.name))]
    return list(filter(None, tables))


def read_tables(studies: Path, tables: Collection[Path]) -> Manifest:
    """Those tables as one. A subfolder's describes those of its scans that the top one does not.

    Raises:
        TableError: where one could be read in two ways, or the top one would end another's lock.
    """
    inner = [table for table in tables if table.parent != studies]
    top = read_manifest(next((table for table in tables if table not in inner), None))
    headings, rows, locked = top.headings, dict(top.rows), top.locked
    for table in inner:
        prefix = f"{table.parent.name}/"
        try:
            manifest = read_manifest(table)
        except TableError as error:
            raise TableError(f"{prefix}{error}") from error
        headings, locked = headings or manifest.headings, locked | manifest.locked
        for short_key, row in manifest.rows.items():
            key = scan_key(prefix + row.scan.removeprefix(prefix))
            if (above := top.rows.get(key) or top.rows.get(short_key)) is None:
                rows[key] = replace(row, place=prefix + row.place)
            elif row.entry.split is Split.TEST and above.entry.split is not Split.TEST:
                raise TableError(
                    f"{prefix}{row.place}: {row.scan} is locked for testing, but not in "
                    f"{above.place}. Make the two agree."
                )
    return Manifest(headings, rows, locked)


def write_manifest(path: Path, entries: Mapping[str, Entry]) -> None:
    """Write a row for each scan."""
    rows = [
        {"id": name, "patient": e.patient, "site": e.site, "split": e.split, **e.columns}
        for name, e in entries.items()
    ]
    write_bytes(path, as_csv(rows))


def entries_of(dataset: Path, names: Iterable[str], learning: bool = False) -> dict[str, Entry]:
    """What a data set's table says of its scans.

    A scan with no row is a patient of its own, and every scan of a locked patient is `test`.

    Raises:
        TableError: if the table is ambiguous or, for `learning`, may lock a scan by a wrong name.
    """
    inner, outer = (read_manifest(find_manifest(at)) for at in (dataset / "images", dataset))
    manifest = Manifest(rows={**inner.rows, **outer.rows}, locked=inner.locked | outer.locked)
    paths = {name: name for name in names}
    keys, spellings, entries = manifest.match(paths), dict[str, str](), {}
    for name in paths:
        entry = manifest.rows[keys[name]].entry if name in keys else Entry()
        patient = entry.patient or name
        entries[name] = replace(entry, patient=spellings.setdefault(patient_key(patient), patient))
    if learning:
        manifest.require_locks_placed(set(keys.values()), paths.keys() - keys.keys())
    locked = locked_patients(entries.values(), manifest)
    return {
        name: replace(entry, split=Split.TEST) if patient_key(entry.patient) in locked else entry
        for name, entry in entries.items()
    }


def _as_typed(name: str) -> str:
    """Spreadsheets drop a number's leading zeros, or add a quote or a decimal point."""
    key = " ".join(name.strip().strip("'\"“”").casefold().split())
    number = re.fullmatch(r"0*(\d+)(\.0)?", key)
    return number[1] if number else key


def _split_named(text: str) -> Split | None:
    return _SPLITS.get(re.sub(r" ?(set|data)$", "", normalised_name(text)))


def _field_of(heading: str) -> str | None:
    word = normalised_name(heading).replace(" ", "")
    return next((name for name, known in _HEADINGS.items() if re.fullmatch(known, word)), None)


def _is_header(cells: list[str]) -> bool:
    return "id" in map(_field_of, cells) and sum(map(bool, cells)) > 1


def _fields(headings: list[str], lines: list[Line], table: str) -> dict[str, str]:
    """The heading of each field. Our own word for it comes before any other."""
    fields: dict[str, str] = {}
    for name in _HEADINGS:
        found = [heading for heading in headings if _field_of(heading) == name]
        if name == "split":
            found = _split_columns(found, headings, lines)
        if len(found) > 1 and name != "split":
            own = ["id", "scan", "scanid"] if name == "id" else [name, f"{name}id"]
            words = {normalised_name(heading).replace(" ", ""): heading for heading in found}
            found = [words[word] for word in own if word in words][:1] or found
        if len(found) > 1:
            raise TableError(
                f"{table}: both {found[0]!r} and {found[1]!r} could be the {name}. "
                f"Call the right one `{name}`, and the other something else."
            )
        fields |= dict(zip([name], found, strict=False))
    return fields


def _split_columns(by_heading: list[str], headings: list[str], lines: list[Line]) -> list[str]:
    """A column that locks a scan is the split whatever it is called, unless one is called so."""

    def locks(heading: str) -> bool:
        return any(_split_named(line.cells.get(heading, "")) is Split.TEST for line in lines)

    own = [heading for heading in by_heading if normalised_name(heading) == "split"]
    locking = [h for h in headings if (h in by_heading or not _field_of(h)) and locks(h)]
    if own:
        return [*own, *(h for h in locking if h in by_heading and h not in own)]
    plain = [
        heading
        for heading in by_heading
        if any(_split_named(line.cells.get(heading, "")) for line in lines)
    ]
    return locking or plain[:1]


def _has_misplaced_lock(line: Line, fields: Mapping[str, str]) -> bool:
    """Whether a missing or an extra separator has moved the word."""
    cells = [line.cells.get(fields[name], "") for name in ("patient", "site") if name in fields]
    if line.is_ragged:
        scan = line.cells.get(fields["id"], "")
        cells = [cell for cell in (*line.cells.values(), *line.overflow) if cell != scan]
        cells = [part for cell in cells for part in re.split("[,;|]", cell)]
        cells += re.split("[,;| ]", scan)[1:]
    return Split.TEST in map(_split_named, cells)


def _require_no_hidden_patients(manifest: Manifest, others: list[str], table: str) -> None:
    """Refuse a column of identifiers that joins a locked scan to another."""
    entries = [row.entry for row in manifest.rows.values()]
    for heading in others:
        if re.search(f"{_NUMBER}$", normalised_name(heading)):
            sides = [
                {
                    patient_key(e.columns[heading])
                    for e in entries
                    if (e.split is Split.TEST) is side
                }
                for side in (True, False)
            ]
            if (sides[0] & sides[1]) - {""}:
                raise TableError(
                    f"{table}: {heading!r} may name the patient, and a test scan shares it "
                    "with another. Call that column `patient`, or add one."
                )
