"""Recipes: TOML files that say what to train and how."""

import json
import re
import tomllib
from pathlib import Path
from typing import Self

from pydantic import Field, ValidationError, model_validator

from biatrial.errors import BiatrialError, describe_invalid
from biatrial.parsing import Strict
from biatrial.segmentation.model import Architecture
from biatrial.training.schedule import Schedule

RECIPES = Path(__file__).with_name("recipes")

#: What word processors and web pages put in place of plain characters, and what DOS leaves.
_PLAIN = str.maketrans("“”‘’\xa0−–", "\"\"'' --", "\ufeff\u200b\x1a\0")  # noqa: RUF001


class Recipe(Strict):
    """Each stage's schedule, with the networks to make if there is no model to start from."""

    architecture: Architecture | None = None
    #: Of the patients, kept from the networks to watch their loss on.
    validation_share: float = Field(0, ge=0, le=0.5)
    localiser: Schedule | None = None
    members: Schedule
    fusion: Schedule | None = None

    @model_validator(mode="after")
    def _check_stages(self) -> Self:
        if self.architecture and self.architecture.localiser and not self.localiser:
            raise ValueError("the architecture has a localiser, so [localiser] is needed")
        return self

    @property
    def has_length(self) -> bool:
        """Whether it says how long each stage runs."""
        return all(stage.epochs for stage in (self.localiser, self.members, self.fusion) if stage)


def load_recipe(name: str) -> Recipe:
    """Read a recipe that comes with biatrial, by name, or any other by its path."""
    known = {path.stem: path for path in sorted(RECIPES.glob("*.toml"))}
    path = known.get(name, Path(name))
    if not path.is_file():
        raise BiatrialError(
            f"{name}: no such recipe. Give a TOML file or one of {', '.join(known)}."
        )
    try:
        return Recipe.model_validate(tomllib.loads(_as_typed(path)))
    except tomllib.TOMLDecodeError as error:
        raise BiatrialError(f"{path}: not TOML ({error}). Correct the recipe.") from error
    except ValidationError as error:
        raise BiatrialError(f"{path}: {describe_invalid(error)}. Correct the recipe.") from error


def _as_typed(path: Path) -> str:
    """Keys and values are ASCII, so a comment in an old code page does no harm."""
    text = path.read_text(json.detect_encoding(path.read_bytes()), "replace").translate(_PLAIN)
    unfenced = re.sub(r"(?m)^```.*$", "", text)
    return re.sub(r'(?<=[=\[,])( *)"([1-9]\d*)"', r"\1\2", unfenced)  # numbers in quotes
