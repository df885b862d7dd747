"""Commands that train models."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from biatrial.cli.options import (
    Dataset,
    Device,
    LabelScheme,
    ModelFolder,
    NewModel,
    RayAddress,
    Seed,
)
from biatrial.errors import BiatrialError
from biatrial.training.progress import Budget, Progress

if TYPE_CHECKING:
    from biatrial.training.run import Run

Minutes = Annotated[float, Option(help="A limit on all of it; 0 to stop when it stops improving.")]
Steps = Annotated[
    int | None, Option(min=1, help="Train for steps, not minutes, so that the run is repeatable.")
]
Teacher = Annotated[
    Path | None, Option(help="A model to learn from where there is no label: distillation.")
]
RecipeName = Annotated[str, Option(help="A recipe's name, or a TOML file.")]

_REPORT_SECONDS = 10
_START_AND_EXIT_SECONDS = 4  # mostly for importing torch

commands = typer.Typer()


@commands.command()
def finetune(
    dataset: Dataset,
    out: NewModel,
    model: ModelFolder = None,
    scheme: LabelScheme = None,
    minutes: Minutes = 0,
    steps: Steps = None,
    recipe: RecipeName = "finetune",
    device: Device = "auto",
    seed: Seed = 0,
    teacher: Teacher = None,
) -> None:
    """Adapt a model to labelled scans. If it is interrupted, the same command goes on."""
    from biatrial.datasets.folder import examples_in
    from biatrial.segmentation.model import STARTER

    examples = examples_in(dataset, scheme, unlabelled=teacher is not None)
    budget = _budget(minutes, steps) if minutes or steps else Budget()
    with _running(recipe, budget, out, device, seed) as run:
        run = replace(run, parent=model or STARTER, teacher=teacher)
        run.learn([example for example in examples if not example.locked])


@commands.command()
def train(
    dataset: Dataset,
    out: NewModel,
    recipe: RecipeName = "tassnet",
    scheme: LabelScheme = None,
    minutes: Annotated[
        float | None, Option(help="In all. By default, the recipe's epochs; if it has none, 60.")
    ] = None,
    steps: Steps = None,
    folds: Annotated[int | None, Option(min=2, help="Cross-validate by patient.")] = None,
    teacher: Teacher = None,
    ray: RayAddress = None,
    device: Device = "auto",
    seed: Seed = 0,
) -> None:
    """Train a model from random weights. If it is interrupted, the same command goes on."""
    from biatrial.cluster import Cluster
    from biatrial.datasets.folder import examples_in
    from biatrial.training import distributed
    from biatrial.training.curves import Curves
    from biatrial.training.experiment import results_folder, train_and_score
    from biatrial.training.recipe import load_recipe

    examples = examples_in(dataset, scheme, unlabelled=teacher is not None)
    unlimited = minutes is None and steps is None and load_recipe(recipe).has_length
    budget = Budget() if unlimited else _budget(60 if minutes is None else minutes, steps)
    folder = results_folder(out.absolute())
    with _running(recipe, budget, out, device, seed) as run, Curves(folder / "curves") as curves:

        def report(progress: Progress) -> None:
            run.report(progress)
            if not distributed.rank():
                curves.add(progress)

        cluster = Cluster(ray, device) if ray else None
        whole = replace(run, report=report, teacher=teacher, cluster=cluster)
        if results := train_and_score(whole, examples, folds):
            results.write(folder, folder / "predictions", dataset / "labels", scheme)
            typer.echo(results.as_text())


@commands.command()
def starter(
    data: Annotated[Path, Argument(help="A folder with bright-blood, heart-shapes and carma.")],
    out: NewModel,
    model: Annotated[
        Path | None, Option(help="An earlier starter, whose members go on learning.")
    ] = None,
    steps: Annotated[int, Option(min=1, help="How long to train.")] = 8000,
    device: Device = "auto",
    seed: Seed = 0,
) -> None:
    """Rebuild the starter from public data. If it is interrupted, the same command goes on."""
    from biatrial.training.starter.build import build_starter

    with _running("tassnet", Budget(steps=steps), out, device, seed) as run:
        build_starter(data, replace(run, parent=model))


def _budget(minutes: float, steps: int | None) -> Budget:
    if steps:
        return Budget(steps=steps)
    if not 0 < minutes < math.inf:
        raise BiatrialError(f"--minutes is {minutes}. Give a number above 0.")
    return Budget(seconds=minutes * 60)


@contextmanager
def _running(recipe: str, budget: Budget, out: Path, device: str, seed: int) -> Iterator[Run]:
    """A run that prints its progress, and at the end what it made."""
    from biatrial.segmentation.devices import choose_device
    from biatrial.segmentation.model import read_description
    from biatrial.training import distributed
    from biatrial.training.recipe import load_recipe
    from biatrial.training.run import Run

    due, said = time.monotonic() + 2, set()

    def report(progress: Progress) -> None:
        nonlocal due
        if progress.caution and progress.caution not in said:
            said.add(progress.caution)
            typer.echo(progress.caution, err=True)
        if time.monotonic() > due and not distributed.rank():
            due = time.monotonic() + _REPORT_SECONDS
            typer.echo(progress, err=True)

    with distributed.joined(choose_device(device)) as own:
        run = Run(load_recipe(recipe), budget, out.absolute(), own, seed=seed, report=report)
        yield replace(run, reserved=_START_AND_EXIT_SECONDS)
        if not distributed.rank():
            lineage = read_description(out).lineage
            steps = ", ".join(f"{n} steps for the {stage}" for stage, n in lineage.steps.items())
            typer.echo(f"{out}: trained on {lineage.device}, {steps}.")
