"""`scans.csv`, in which a team gives each scan's patient, site and split."""

import csv
import io
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Self

from biatrial.errors import BiatrialError
from biatrial.storage import write_bytes
from biatrial.tables import as_csv
from biatrial.text import normalised_name
from biatrial.volumes.files import stem_of

if TYPE_CHECKING:
    from pydicom import Dataset

MANIFEST = "scans.csv"

_COLUMNS = ("id", "patient", "site", "split")
_MAX_BYTES = 2**24
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # what spreadsheets save


class Split(StrEnum):
    """What a scan may be used for."""

    #: The workspace decides.
    ANY = ""
    TRAIN = "train"
    VALIDATION = "validation"
    #: Locked out of all learning and of the gate.
    TEST = "test"


_SPLIT_WORDS = {
    "": Split.ANY, "train": Split.TRAIN, "training": Split.TRAIN, "val": Split.VALIDATION,
    "validation": Split.VALIDATION, "test": Split.TEST, "testing": Split.TEST,
}  # fmt: skip
_COLUMN_WORDS = {"scan": "id", "scan id": "id", "patient id": "patient", "site id": "site"}


@dataclass(frozen=True)
class Entry:
    """One row. An empty field was not given."""

    patient: str = ""
    site: str = ""
    split: Split = Split.ANY

    @classmethod
    def from_tags(cls, header: Dataset) -> Self:
        """What a DICOM header says."""
        patient, site = (str(header.get(k) or "").strip() for k in ("PatientID", "InstitutionName"))
        return cls(patient.casefold(), site)


def scan_key(name: str) -> str:
    """What a scan's ID and a row that means it have in common, however the row is typed."""
    key = re.sub(r"[/\\]", "__", stem_of(name.strip().removeprefix("'"))).casefold()
    return key.lstrip("0") if key.isdecimal() else key  # spreadsheets drop leading zeros


def read_manifest(path: Path) -> dict[str, Entry]:
    """The rows of a manifest by `scan_key`; none if there is no such file."""
    if not path.is_file():
        return {}
    if path.stat().st_size > _MAX_BYTES:
        raise BiatrialError(f"{path.name}: it is over {_MAX_BYTES >> 20} MB. Keep a row per scan.")
    import charset_normalizer  # only a table needs it

    text = str(charset_normalizer.from_path(path, cp_isolation=_ENCODINGS, threshold=1).best())
    entries: dict[str, Entry] = {}
    spellings: dict[str, str] = {}
    for line, row in _rows(text, path.name):
        if not row.get("id"):
            continue
        split = _SPLIT_WORDS.get(row.get("split", "").casefold())
        if split is None:
            raise BiatrialError(
                f"{path.name}, line {line}: the split {row['split']!r} is unknown. Write train, "
                "validation or test, or leave it empty."
            )
        # "P1" and "p1" are one patient, or they could end on both sides of the split.
        site = row.get("site", "")
        entry = Entry(
            row.get("patient", "").casefold(), spellings.setdefault(site.casefold(), site), split
        )
        if entries.setdefault(scan_key(row["id"]), entry) != entry:
            raise BiatrialError(f"{path.name}, line {line}: {row['id']} has two rows. Remove one.")
    return entries


def write_manifest(path: Path, entries: Mapping[str, Entry]) -> None:
    """Write a row for each scan."""
    write_bytes(path, as_csv([{"id": name} | asdict(entry) for name, entry in entries.items()]))


def entries_of(dataset: Path, names: Iterable[str]) -> dict[str, Entry]:
    """The rows for a data set's scans. A scan with no row is a patient of its own."""
    rows = read_manifest(dataset / "images" / MANIFEST) | read_manifest(dataset / MANIFEST)
    given = {name: rows.get(scan_key(name), Entry()) for name in names}
    return {n: replace(entry, patient=entry.patient or n.casefold()) for n, entry in given.items()}


def _rows(text: str, name: str) -> list[tuple[int, dict[str, str]]]:
    """The rows under the header, which is the first line that has `id` and another known column."""
    lines = io.StringIO(text.lstrip("\ufeff"), newline=None).readlines()
    for start, line in enumerate(lines[:50]):
        for separator in ",;\t|":
            header = [_column(cell) for cell in line.split(separator)]
            if "id" in header and len(set(header) & set(_COLUMNS)) > 1:
                reader = csv.reader(lines[start + 1 :], delimiter=separator, skipinitialspace=True)
                try:
                    cells = [
                        (reader.line_num, [" ".join(cell.split()) for cell in row])
                        for row in reader
                    ]
                except csv.Error as error:
                    raise BiatrialError(f"{name}: {error}. Save it again as CSV.") from error
                return [
                    (start + 1 + number, dict(zip(header, row, strict=False)))
                    for number, row in cells
                    if [_column(cell) for cell in row] != header
                ]
    raise BiatrialError(f"{name}: it has no header. Begin it with the line {','.join(_COLUMNS)}.")


def _column(cell: str) -> str:
    words = normalised_name(cell)
    return _COLUMN_WORDS.get(words, words)
