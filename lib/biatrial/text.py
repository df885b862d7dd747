"""Names as people type them."""

import os
import re


def normalised_name(text: str) -> str:
    """The words in lower case with one space between them, whatever separated them."""
    return " ".join(re.findall(r"[^\W_]+", text.casefold()))


def printable(name: str) -> str:
    """A file's name as text, even if its bytes are not UTF-8."""
    return os.fsencode(name).decode(errors="replace")


def counted(count: int, noun: str) -> str:
    """Such as `1 scan` and `2 scans`."""
    return f"{count} {noun}{'s' * (count != 1)}"
