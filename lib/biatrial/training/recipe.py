"""Recipes: TOML files that say what to train and how."""

import tomllib
from pathlib import Path
from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt, ValidationError

from biatrial.errors import BiatrialError, describe_invalid
from biatrial.parsing import Strict
from biatrial.segmentation.model import Architecture

RECIPES = Path(__file__).with_name("recipes")

Share = Annotated[float, Field(ge=0, le=1)]


class Augmentation(Strict):
    """The most that a training patch differs from its scan."""

    rotation_degrees: float = Field(20, ge=0)
    #: Patches are enlarged or shrunk by up to this factor, and stretched by its square root.
    zoom: float = Field(1.25, ge=1)
    #: The spread of the smooth, random displacement.
    bend_mm: float = Field(3, ge=0)
    #: The strength of changes of contrast, bias and noise; 1 spans what scanners differ by.
    intensity: float = Field(1, ge=0)
    #: The strength of changes to the wall's enhancement and to the tissue around the atria.
    tissue: float = Field(0, ge=0)


class Schedule(Strict):
    """How one stage learns."""

    #: Its part of the budget, in proportion to the other stage's.
    share: PositiveFloat
    learning_rate: PositiveFloat
    weight_decay: float = Field(0.05, ge=0)
    #: Patch sizes in voxels; each step draws one. Networks normalise over what they see, so they
    #: must meet small fields of view and large ones.
    patches: tuple[tuple[PositiveInt, PositiveInt, PositiveInt], ...] = Field(min_length=1)
    batch: PositiveInt = 1
    #: The part of the starting weights that is averaged back into the result.
    keep_parent: Share = 0
    augmentation: Augmentation = Augmentation()


class Recipe(Strict):
    """Both stages' schedules, with the networks to make if there is no model to start from."""

    architecture: Architecture | None = None
    localiser: Schedule
    members: Schedule


def load_recipe(name: str) -> Recipe:
    """Read a recipe that comes with biatrial, by name, or any other by its path."""
    known = {path.stem: path for path in sorted(RECIPES.glob("*.toml"))}
    path = known.get(name, Path(name))
    if not path.is_file():
        raise BiatrialError(
            f"{name}: no such recipe. Give a TOML file or one of {', '.join(known)}."
        )
    try:
        return Recipe.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise BiatrialError(f"{path}: not TOML in UTF-8 ({error}). Correct the recipe.") from error
    except ValidationError as error:
        raise BiatrialError(f"{path}: {describe_invalid(error)}. Correct the recipe.") from error
