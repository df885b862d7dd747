"""Each patient's change from their first time point to the later ones."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date

from biatrial.datasets.cohort import Row
from biatrial.errors import TableError
from biatrial.text import normalised_name

_HEADINGS = ("timepoint", "time point")
_FIRST = ("pre", "before", "base", "bl", "screening")
_DAYS = {"d": 1, "w": 7, "m": 30, "y": 365}
#: As spreadsheets write them. Dates that begin with the year are in order as they stand.
_DATES = [
    f"{day_and_month}{year}"
    for day_and_month in ("%d.%m.", "%d/%m/", "%m/%d/", "%d-%m-", "%m-%d-", "%d-%b-", "%d %b ")
    for year in ("%Y", "%y")
]
_NAMED = ("id", "site", "label")


def paired_differences(rows: Sequence[Row]) -> list[Row]:
    """A row for each later scan of a cohort's table: its measures less those of the first scan.

    Raises:
        TableError: if which scan came first depends on whether dates begin with the day.
    """
    headings = dict.fromkeys(heading for row in rows for heading in row)
    heading = next((h for h in headings if normalised_name(h) in _HEADINGS), "")
    timed = [row for row in rows if row.get(heading) and row["patient"]]
    formats, pairs = _date_formats({row[heading] for row in timed}), []
    for scans in _by_person(timed, heading):
        orders = [
            sorted(scans, key=lambda row: _order(row[heading], date_format))
            for date_format in formats
        ]
        first, *later = orders[0]
        if rivals := [order[0][heading] for order in orders if order[0] is not first]:
            raise TableError(
                f"scans.csv: it is not clear whether {first[heading]} or {rivals[0]} is the "
                f"earlier {heading}. Write dates as 2026-03-31."
            )
        pairs += [
            {"patient": first["patient"], "from": first[heading], "to": row[heading]}
            | _difference(first, row)
            for row in later
        ]
    return pairs


def _by_person(rows: Sequence[Row], heading: str) -> Iterator[list[Row]]:
    """One ID with the same time point at two sites is two people, whom each site has numbered."""
    patients: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        patients[row["patient"].casefold()][row["site"]].append(row)
    for sites in patients.values():
        times = [{normalised_name(row[heading]) for row in scans} for scans in sites.values()]
        if sum(map(len, times)) > len(set().union(*times)):
            yield from sites.values()
        else:
            yield [row for scans in sites.values() for row in scans]


def _difference(first: Row, later: Row) -> Row:
    both = {"from": first, "to": later}
    cells = {f"{end} {key}": row.get(key) for key in _NAMED for end, row in both.items()}
    for key in first | later:
        values = first.get(key), later.get(key)
        if key.startswith(("LA ", "RA ")) and any(type(value) in (int, float) for value in values):
            cells[key] = None if None in values else round(later[key] - first[key], 3)
    return cells


def _date_formats(timepoints: set[str]) -> list[str]:
    """Those that read the most of a column. One date such as 31/03/2026 settles all the others."""
    counts = {each: sum(bool(_date(text, each)) for text in timepoints) for each in _DATES}
    return [each for each, count in counts.items() if count == max(counts.values())]


def _date(text: str, date_format: str) -> date | None:
    try:
        return date.strptime(text, date_format)
    except ValueError:
        return None


def _order(timepoint: str, date_format: str) -> tuple[bool, list[float], str]:
    """Words for a baseline come first; then the numbers in it, as days if it has a unit."""
    text = timepoint.casefold()
    if day := _date(timepoint, date_format):
        return True, [day.year, day.month, day.day], text
    numbers = [float(n.replace(",", ".")) for n in re.findall(r"\d+(?:[.,]\d+(?![.,\d]))?", text)]
    units = re.findall(
        r"(?<![a-z])(d|days?|w|wks?|weeks?|m|mo|months?|y|yrs?|years?)(?![a-z])", text
    )
    days = [number * (_DAYS[units[0][0]] if units else 1) for number in numbers]
    return not text.startswith(_FIRST), days, text
