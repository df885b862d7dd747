"""The published recipes at reduced size, on a small budget.

python -m benchmarks.papers [--steps 300] [--only ensemble12]

They learn from `left-atrium/pool` and are scored on `left-atrium/test`. Widths are a quarter of the
published ones, but for timm's encoders; voxels are twice as wide, and a batch is one patch.
"""

import re
import tempfile
from dataclasses import replace
from pathlib import Path

import typer

from benchmarks import data
from biatrial.segmentation.devices import choose_device
from biatrial.training.experiment import train_and_score
from biatrial.training.progress import Budget
from biatrial.training.recipe import RECIPES, load_recipe
from biatrial.training.run import Run

REDUCED = {
    r"widths = .*": "widths = [8, 16, 32, 64, 128, 128, 128]",
    r"width = 64": "width = 16",
    r"\nspacing_mm = .*": "\nspacing_mm = [1.25, 1.25, 2.5]",
    r"batch = \d": "batch = 1",
}
#: Each variant's recipe, its changes, and how many times the budget it gets.
VARIANTS = {
    "tassnet-paper": ("tassnet-paper", {}, 1),
    "tassnet-paper, a tenth of the rate": (
        "tassnet-paper", {"rate = 0.1": "rate = 0.01", "lowest = 0.01": "lowest = 0.001"}, 1,
    ),
    "ensemble12": ("ensemble12", {}, 3),
}  # fmt: skip


def main(steps: int = 300, only: str = "") -> None:
    """Print each member's Dice, and the whole model's."""
    tests = [replace(example, locked=True) for example in data.examples("left-atrium/test")]
    for title, (name, changes, factor) in VARIANTS.items():
        if only not in title:
            continue
        text = (RECIPES / f"{name}.toml").read_text()
        for old, new in (REDUCED | changes).items():
            text = re.sub(old, new, text)
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "recipe.toml")).write_text(text)
            run = Run(
                load_recipe(str(path)),
                Budget(steps=steps * factor),
                path.with_name("m"),
                choose_device(),
            )
            results = train_and_score(run, data.examples("left-atrium/pool") + tests, folds=None)
        for row, evaluation in results.models.items():
            data.show(f"{title}: {row}", evaluation.mean["LA cavity"].dice)


if __name__ == "__main__":
    typer.run(main)
