"""Names as people type them."""

import re


def normalised_name(text: str) -> str:
    """The words in lower case with one space between them, whatever separated them."""
    return " ".join(re.findall(r"[^\W_]+", text.casefold()))
