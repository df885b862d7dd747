"""Reading a table as people type it and as spreadsheets save it."""

import csv
import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from biatrial.errors import TableError

_MAX_BYTES = 2**24
_TITLE_LINES = 50
_SEPARATORS = ",;\t|"
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # what spreadsheets save


@dataclass(frozen=True)
class Line:
    """A row that is not empty."""

    number: int
    #: By heading. A short row lacks the last ones.
    cells: dict[str, str]
    #: Cells that have no heading.
    overflow: list[str]
    #: It has fewer cells than the header, or text beyond it.
    is_ragged: bool


def read_table(
    path: Path, is_header: Callable[[list[str]], bool], example: str
) -> tuple[list[str], list[Line]]:
    """A table's headings, and the rows under them. Lines above the header are a title.

    Args:
        path: the file.
        is_header: whether some cells are the header.
        example: a header, for the message if there is none.
    """
    if path.stat().st_size > _MAX_BYTES:
        raise TableError(f"{path.name}: it is over {_MAX_BYTES >> 20} MB. Keep a row per scan.")
    import charset_normalizer  # only a table needs it

    text = str(charset_normalizer.from_path(path, cp_isolation=_ENCODINGS, threshold=1).best())
    lines = io.StringIO(text.lstrip("\ufeff"), newline=None).readlines()
    for start, line in enumerate(lines[:_TITLE_LINES]):
        for separator in sorted(_SEPARATORS, key=line.count, reverse=True):
            cells = _tidied(next(csv.reader([line[:10_000]], delimiter=separator), []))
            if is_header(headings := [cell.strip('"') for cell in cells]):
                _require_distinct(headings, path.name)
                return headings, _rows(lines, start + 1, headings, separator, path.name)
    raise TableError(f"{path.name}: it has no header. Begin it with the line {example}.")


def _rows(
    lines: list[str], start: int, headings: list[str], separator: str, name: str
) -> list[Line]:
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
    rows, number = [], start + 1
    try:
        for raw in reader:
            quoted = "".join(lines[number - 1 : start + reader.line_num])
            if any("\n" in cell for cell in raw) and _swallows_rows(quoted, raw, separator):
                raise TableError(f"{name}, line {number}: a quote is not closed. Remove it.")
            cells = _tidied(raw)
            if any(cells) and cells != headings:
                pairs = list(zip(headings, cells, strict=False))
                overflow = [cell for heading, cell in pairs if not heading] + cells[len(headings) :]
                named = {heading: cell for heading, cell in pairs if heading}
                is_ragged = any(overflow) or len(named) < sum(map(bool, headings))
                rows.append(Line(number, named, overflow, is_ragged))
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise TableError(f"{name}, line {number}: {error}. Save it again as CSV.") from error
    return rows


def _swallows_rows(text: str, cells: list[str], separator: str) -> bool:
    """Whether a cell of several lines is a stray quote's doing, and not a long note."""
    later_lines = [line for cell in cells for line in cell.split("\n")[1:]]
    # In prose, a comma has a space after it, and a line seldom has two.
    is_row = (line.count(separator) > min(line.count(", "), 1) for line in later_lines)
    return text.count('"') % 2 == 1 or any(is_row)


def _require_distinct(headings: list[str], name: str) -> None:
    seen: set[str] = set()
    for heading in filter(None, headings):
        if heading.casefold() in seen:
            raise TableError(f"{name}: two columns are called {heading!r}. Rename one.")
        seen.add(heading.casefold())


def _tidied(cells: list[str]) -> list[str]:
    return [" ".join(cell.split()) for cell in cells]
