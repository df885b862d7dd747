"""How a measure declines: it becomes null, with the reason in the notes."""


class UnsupportedError(Exception):
    """The scan or the label cannot support a measure. The message is the reason."""
