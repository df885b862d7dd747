"""Settings that people type, checked once."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from biatrial.errors import BiatrialError, describe_invalid


class Strict(BaseModel):
    """Values that never change, with no unknown key and no infinite number."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, /, **given: Any) -> Self:
        """From names and values, which may all be text."""
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            known = ", ".join(cls.model_fields)
            raise BiatrialError(f"{describe_invalid(error)}. The settings are {known}.") from error
