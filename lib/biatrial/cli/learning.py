"""Commands that train models."""

import math
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from biatrial.cli.options import Dataset, Device, LabelScheme, ModelFolder, NewModel, Seed
from biatrial.errors import BiatrialError
from biatrial.training.progress import Budget, Progress

if TYPE_CHECKING:
    from biatrial.segmentation.model import Lineage
    from biatrial.training.runs import Run

Minutes = Annotated[float, Option(help="How long to train.")]
Steps = Annotated[
    int | None, Option(min=1, help="Train for steps, not minutes, so that the run is repeatable.")
]
RecipeName = Annotated[str, Option(help="A recipe's name, or a TOML file.")]

_REPORT_SECONDS = 10

commands = typer.Typer()


@commands.command()
def finetune(
    dataset: Dataset,
    out: NewModel,
    model: ModelFolder = None,
    scheme: LabelScheme = None,
    minutes: Minutes = 5,
    steps: Steps = None,
    recipe: RecipeName = "finetune",
    device: Device = "auto",
    seed: Seed = 0,
) -> None:
    """Adapt a model to labelled scans. If it is interrupted, the same command goes on."""
    from biatrial.datasets.folder import examples_in
    from biatrial.segmentation.model import STARTER

    run = _run(recipe, _budget(minutes, steps), out, device, model or STARTER, seed)
    _announce(run, run.learn(examples_in(dataset, scheme)))


@commands.command()
def train(
    dataset: Dataset,
    out: NewModel,
    recipe: RecipeName = "tassnet",
    scheme: LabelScheme = None,
    minutes: Minutes = 60,
    steps: Steps = None,
    device: Device = "auto",
    seed: Seed = 0,
) -> None:
    """Train a model from random weights. If it is interrupted, the same command goes on."""
    from biatrial.datasets.folder import examples_in

    run = _run(recipe, _budget(minutes, steps), out, device, None, seed)
    _announce(run, run.learn(examples_in(dataset, scheme)))


@commands.command()
def starter(
    data: Annotated[Path, Argument(help="A folder with bright-blood, heart-shapes and carma.")],
    out: NewModel,
    steps: Annotated[int, Option(min=1, help="How long to train.")] = 8000,
    device: Device = "auto",
    seed: Seed = 0,
) -> None:
    """Rebuild the starter from public data. If it is interrupted, the same command goes on."""
    from biatrial.training.starter.build import build_starter

    run = _run("tassnet", Budget(steps=steps), out, device, None, seed)
    _announce(run, build_starter(data, run))


def _budget(minutes: float, steps: int | None) -> Budget:
    if not 0 < minutes < math.inf:
        raise BiatrialError(f"--minutes is {minutes}. Give a number above 0.")
    return Budget(steps=steps) if steps else Budget(seconds=minutes * 60)


def _run(
    recipe: str, budget: Budget, out: Path, device: str, parent: Path | None, seed: int
) -> "Run":
    from biatrial.segmentation.devices import choose_device
    from biatrial.training.recipe import load_recipe
    from biatrial.training.runs import Run

    due = time.monotonic() + 2

    def report(progress: Progress) -> None:
        nonlocal due
        if time.monotonic() > due:
            due = time.monotonic() + _REPORT_SECONDS
            typer.echo(progress, err=True)

    return Run(
        load_recipe(recipe), budget, out.absolute(), choose_device(device), parent, seed, report
    )


def _announce(run: "Run", lineage: "Lineage") -> None:
    steps = ", ".join(f"{count} steps for the {stage}" for stage, count in lineage.steps.items())
    typer.echo(f"{run.out}: trained on {lineage.device}, {steps}.")
