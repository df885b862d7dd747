"""What every kind of network says about its place among a model's members."""

from pydantic import Field

from biatrial.parsing import Strict


class Member(Strict):
    """The part of a network's description that is not about its layers."""

    #: How many times it counts in the members' mean.
    votes: int = Field(1, ge=1, le=100)
    #: Members with the same number learn from the same patients.
    split: int = Field(0, ge=0, le=99)
