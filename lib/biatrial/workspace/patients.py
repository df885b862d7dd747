"""Whose each scan is. A patient's name and their test lock outlive the file and the row."""

import json
from collections.abc import Mapping
from dataclasses import replace

from biatrial.datasets.manifest import Entry, Manifest, Split, locked_patients, patient_key
from biatrial.text import printable
from biatrial.workspace.database import Database
from biatrial.workspace.records import DEFAULT_SITE, ScanRecord


def described(path: str, row: Entry, tags: Entry) -> Entry:
    """The manifest's row comes first, then the DICOM tags, then the scan's subfolder."""
    folder = path.partition("/")[0] if "/" in path else ""
    return Entry(
        row.patient or tags.patient,
        row.site or tags.site or printable(folder) or DEFAULT_SITE,
        row.split,
        {**tags.columns, **row.columns},
    )


def describe_all(
    database: Database, records: list[ScanRecord], tags: Mapping[str, Entry], manifest: Manifest
) -> None:
    """Store each scan's patient, site, split and lock.

    Args:
        database: where.
        records: every scan, also those whose files have gone.
        tags: what the DICOM tags of the others say, by path.
        manifest: the team's table.
    """
    keys = manifest.match({record.id: record.path for record in records if record.present})
    unclaimed = manifest.rows.keys() - set(keys.values())

    def updated(record: ScanRecord) -> ScanRecord:
        key = keys.get(record.id) if record.present else None
        if key is None and record.table_row in unclaimed:  # the row still has the file's old name
            key = record.table_row
        row = manifest.rows[key].entry if key is not None else Entry()
        entry = described(record.path, row, tags.get(record.path, Entry()))
        changes = {
            "table_row": key,
            "split": entry.split.value,
            "patient_name": entry.patient or record.patient_name,
        }
        if record.present:
            changes |= {"site": entry.site, "details": json.dumps(entry.columns)}
        else:
            changes["patient_name"] = row.patient or record.patient_name
        return _with(database, record, **changes)

    _lock(database, list(map(updated, records)), manifest)


def _lock(database: Database, records: list[ScanRecord], manifest: Manifest) -> None:
    """Only `train` or `validation` in the table ends a lock. A copy of a scan shares its lock."""
    patients = {record.key: patient_key(record.patient) for record in records}
    stored = {patient for (patient,) in database.run("SELECT patient FROM locked_patients")}
    named = locked_patients((Entry(r.patient, split=Split(r.split)) for r in records), manifest)
    freed = [r for r in records if r.split and patients[r.key] not in named]
    freed_digests = {record.digest for record in freed} - {None}
    locked = (stored | {patients[r.key] for r in records if r.locked}) - {
        patients[r.key] for r in records if r.digest in freed_digests
    }
    locked = (locked - {patients[record.key] for record in freed}) | named
    digests = {r.digest for r in records if r.digest and patients[r.key] in locked}
    locked |= {patients[record.key] for record in records if record.digest in digests}

    for patient in locked - stored:
        database.insert("locked_patients", patient=patient)
    for patient in stored - locked:
        database.run("DELETE FROM locked_patients WHERE patient = ?", patient)
    for record in records:
        _with(database, record, locked=patients[record.key] in locked)


def _with(database: Database, record: ScanRecord, **values: object) -> ScanRecord:
    changes = {name: value for name, value in values.items() if getattr(record, name) != value}
    if not changes:
        return record
    database.update("scans", {"key": record.key}, **changes)
    return replace(record, **changes)  # type: ignore[arg-type]
