"""Each patient's change from their first time point to the later ones."""

import re
from collections import defaultdict
from collections.abc import Sequence

from biatrial.datasets.cohort import Row
from biatrial.text import normalised_name

_HEADINGS = ("timepoint", "time point")
_FIRST = ("pre", "before", "base", "bl", "screening")
_DAYS = {"d": 1, "w": 7, "m": 30, "y": 365}


def paired_differences(rows: Sequence[Row]) -> list[Row]:
    """A row for each later scan of a cohort's table: its measures less those of the first scan."""
    headings = rows[0] if rows else ()  # every row has every column
    heading = next((h for h in headings if normalised_name(h) in _HEADINGS), "")
    patients = defaultdict(list)
    for row in rows:
        if row.get(heading) and row["patient"]:
            patients[row["patient"].casefold()].append(row)
    pairs = []
    for scans in patients.values():
        first, *later = sorted(scans, key=lambda row: _order(row[heading]))
        pairs += [
            {"patient": first["patient"], "from": first[heading], "to": row[heading]}
            | _difference(first, row)
            for row in later
        ]
    return pairs


def _difference(first: Row, later: Row) -> Row:
    both = {"from": first, "to": later}
    cells = {f"{end} {key}": row.get(key) for key in ("id", "label") for end, row in both.items()}
    for key in first | later:
        values = first.get(key), later.get(key)
        if key.startswith(("LA ", "RA ")) and any(type(value) in (int, float) for value in values):
            cells[key] = None if None in values else round(later[key] - first[key], 3)
    return cells


def _order(timepoint: str) -> tuple[bool, list[float], str]:
    """Words for a baseline come first; then the numbers in it, as days if it has a unit."""
    text = timepoint.casefold()
    numbers = [float(n.replace(",", ".")) for n in re.findall(r"\d+(?:[.,]\d+(?![.,\d]))?", text)]
    if date := re.fullmatch(r"(\d\d?)\.(\d\d?)\.(\d{4})", text):
        numbers = [float(part) for part in date.groups()[::-1]]
    units = re.findall(
        r"(?<![a-z])(d|days?|w|wks?|weeks?|m|mo|months?|y|yrs?|years?)(?![a-z])", text
    )
    days = [number * (_DAYS[units[0][0]] if units else 1) for number in numbers]
    return not text.startswith(_FIRST), days, text
