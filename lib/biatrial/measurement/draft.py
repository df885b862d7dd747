"""A label that knows it is a model's work, as a file knows from its seal."""

from biatrial.volumes.volume import LabelMap


class Draft(LabelMap):
    """What `biatrial.segment` returns. Its measures say that they are a draft's."""
