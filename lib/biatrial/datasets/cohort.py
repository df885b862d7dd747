"""Many scans' measures as one table."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from biatrial.datasets.folder import labels_in
from biatrial.datasets.manifest import Entry, entries_of
from biatrial.errors import BiatrialError
from biatrial.measurement.enhancement import Share
from biatrial.measurement.measurement import Measurement, Measures
from biatrial.measurement.thresholds import Thresholds
from biatrial.text import normalised_name
from biatrial.volumes.schemes import Scheme

type Row = dict[str, Any]
#: What `Measurement.as_json` gives.
type Numbers = dict[str, dict[str, Any]]
#: What else is done with each scan's measurement, such as writing its meshes.
type Saver = Callable[[Measurement], object]

_OUR_COLUMNS = (
    *("id", "patient", "site", "split", "excluded", "error", "label"),
    *("state", "reviewer", "reader", "revision", "date", "drafted by"),
)
_SUMMARISED = ("LA fibrosis_percent", "LA body_ml", "RA fibrosis_percent", "RA body_ml")
_BSA_COLUMNS = ("bsa", "bsa m2", "bsa m²", "body surface area")
_BSA_M2 = (0.1, 4)
_INDEXED = ("body_ml", "cavity_ml")


def folder_rows(
    folder: Path, scheme: Scheme | None, thresholds: Thresholds, save: Saver | None = None
) -> Iterator[Row]:
    """A row for each label of a data set or of a plain folder."""
    labelled = labels_in(folder)
    for name, entry in entries_of(folder, labelled).items():
        load = partial(Measurement.read, *labelled[name], scheme, thresholds)
        yield cohort_row(name, entry, partial(numbers_of, load, save))


def numbers_of(load: Callable[[], Measurement], save: Saver | None) -> Numbers:
    """Measure a scan, and save whatever else is wanted of it."""
    measurement = load()
    if save:
        save(measurement)
    return measurement.as_json()


def entry_cells(scan_id: str, entry: Entry) -> Row:
    """A scan's row of scans.csv. A heading that is also one of ours is marked."""
    row: Row = {"id": scan_id, "patient": entry.patient, "site": entry.site, "split": entry.split}
    for heading, cell in entry.columns.items():
        row[f"{heading} (scans.csv)" if _is_ours(heading) else heading] = cell
    return row


def cohort_row(scan_id: str, entry: Entry, measure: Callable[[], Numbers]) -> Row:
    """One scan's row of scans.csv and its measures, or the reason for none under `error`."""
    row = entry_cells(scan_id, entry)
    try:
        numbers = measure()
    except BiatrialError as error:
        return row | {"error": str(error)}
    row |= {"error": None, "label": numbers["LA"]["label"]}
    for atrium, each in numbers.items():
        row |= {
            f"{atrium} {key}": round(value, 3) if isinstance(value, float) else value
            for key, value in _cells(each, entry).items()
        }
    return row


def by_site(rows: Sequence[Row]) -> list[Row]:
    """For each site, what became of its scans, and the mean and SD of the main measures."""
    summary = []
    for site in dict.fromkeys(row["site"] for row in rows):
        own = [row for row in rows if row["site"] == site]
        measured = sum(not (row.get("excluded") or row["error"]) for row in own)
        cells = {"site": site, "enrolled": len(own), "measured": measured}
        cells["left out"] = len(own) - measured
        for column in _SUMMARISED:
            values = [row[column] for row in own if row.get(column) is not None]
            cells[f"{column} n"] = len(values)
            cells[f"{column} mean"] = round(statistics.mean(values), 3) if values else None
            cells[f"{column} SD"] = round(statistics.stdev(values), 3) if values[1:] else None
        summary.append(cells)
    return summary


def _is_ours(heading: str) -> bool:
    atrium, _, key = heading.partition(" ")
    return heading in _OUR_COLUMNS or (atrium in ("LA", "RA") and key in asdict(Measures()))


def _cells(measures: dict[str, Any], entry: Entry) -> Row:
    cells = dict(measures)
    del cells["label"], cells["enhancement"]
    notes = list(cells.pop("notes"))
    for heading, cell in entry.columns.items():
        if normalised_name(heading) in _BSA_COLUMNS and cell:
            if (area := _square_metres(cell)) is None:
                notes.append(f"The {heading} of {cell} is not in m², so no volume is indexed.")
            for key in _INDEXED:
                cells[f"{key}_per_m2"] = area and cells[key] and cells[key] / area
    for side, gaps in (cells.pop("gaps") or {}).items():
        for key in ("count", "length_mm", "relative"):
            cells[f"{side} gaps {key}"] = gaps and gaps[key]
    for preset, percents in cells.pop("presets").items():
        cells |= {f"{preset} percent above {level}": x for level, x in (percents or {}).items()}
    for share in (Share(**each) for each in measures["enhancement"]):
        cells |= {"blood_pool": share.blood_pool, f"percent above {share.criterion}": share.percent}
    return cells | {"notes": " ".join(notes)}


def _square_metres(cell: str) -> float | None:
    try:
        area = float(cell.casefold().partition("m")[0].replace(",", "."))
    except ValueError:
        return None
    return area if _BSA_M2[0] <= area <= _BSA_M2[1] else None
