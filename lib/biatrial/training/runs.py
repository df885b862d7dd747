"""A training run: from labelled scans to a model folder, whether from scratch or from a parent."""

import hashlib
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch

from biatrial.datasets.folder import Example
from biatrial.errors import BiatrialError, NoAtriaError
from biatrial.networks.unet import UNet
from biatrial.segmentation.model import Architecture, Lineage, Model, identity, require_vacant
from biatrial.segmentation.pipeline import Segmenter, region_around
from biatrial.storage import file_digest
from biatrial.training.cases import Case
from biatrial.training.progress import Budget, Progress, Reporter, silent
from biatrial.training.recipe import Recipe, Schedule
from biatrial.training.targets import by_atrium, targets_of
from biatrial.training.trainer import Spent, Trainer
from biatrial.volumes.volume import LabelMap, Scan


@dataclass
class Material:
    """What each stage learns from."""

    localiser: list[Case] = field(default_factory=list)
    members: list[Case] = field(default_factory=list)
    #: The digests of the real scans behind the cases.
    scans: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Run:
    """One run's settings. After an interruption, the same run goes on from where it stopped."""

    recipe: Recipe
    budget: Budget
    out: Path
    device: torch.device
    #: The model to start from; with none, the recipe's networks start from random weights.
    parent: Path | None = None
    seed: int = 0
    report: Reporter = silent

    def learn(self, examples: Sequence[Example]) -> Lineage:
        """Train on labelled scans, and write the model.

        Reading the scans counts against a budget of time, up to half of it.
        """
        began = time.monotonic()
        files = [file_digest(p) for e in examples for p in (e.scan, e.label) if p.is_file()]
        model = self.starting_model()
        with self.work_folder(files, [example.scheme for example in examples]) as work:
            material = self._prepare(model, examples, work)
            seconds = max(self.budget.seconds - (time.monotonic() - began), self.budget.seconds / 2)
            return replace(self, budget=replace(self.budget, seconds=seconds)).fit(
                model, material, work
            )

    def starting_model(self) -> Model:
        """The parent, or the recipe's networks with this seed's random weights."""
        if self.parent is not None:
            return Model.load(self.parent)
        if self.recipe.architecture is None:
            raise BiatrialError("The recipe has no [architecture]. Add one, or start from a model.")
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(self.seed)
            return Model.untrained(self.recipe.architecture)

    @contextmanager
    def work_folder(self, *inputs: object) -> Iterator[Path]:
        """A folder beside the model's, which outlives an interruption but not success or bad input.

        What a run with other settings or `inputs` left there is dropped.
        """
        require_vacant(self.out)
        parent = self.parent and identity(self.parent)
        settings = repr((self.recipe, self.budget, parent, self.seed, inputs))
        holder = self.out.with_name(f".{self.out.name}.training")
        work = holder / hashlib.sha256(settings.encode()).hexdigest()[:16]
        if holder.exists() and not work.exists():
            shutil.rmtree(holder)
        work.mkdir(parents=True, exist_ok=True)
        try:
            yield work
        except BiatrialError:
            shutil.rmtree(holder)
            raise
        shutil.rmtree(holder)

    def fit(self, model: Model, material: Material, work: Path) -> Lineage:
        """Train each stage that has cases, and write the model."""
        stages: dict[str, tuple[Mapping[str, UNet], Schedule, list[Case]]] = {
            "localiser": (
                {"localiser": model.localiser},
                self.recipe.localiser,
                material.localiser,
            ),
            "members": (model.members, self.recipe.members, material.members),
        }
        shares = {name: schedule.share for name, (_, schedule, cases) in stages.items() if cases}
        steps, done = {}, 0.0
        for name, share in shares.items():
            part = share / sum(shares.values())
            steps[name] = self.train_stage(name, *stages[name], work, span=(done, part)).steps
            done += part
        lineage = Lineage(
            parent=identity(self.parent) if self.parent else None,
            scans=tuple(sorted({*model.lineage.scans, *material.scans})),
            steps=steps,
            seed=self.seed,
            device=self.device.type,
        )
        replace(model, lineage=lineage).save(self.out)
        return lineage

    def train_stage(
        self,
        name: str,
        networks: Mapping[str, UNet],
        schedule: Schedule,
        cases: Sequence[Case],
        work: Path,
        span: tuple[float, float],
    ) -> Spent:
        """Train networks for a span of the budget: where it starts and how long it is, out of 1."""
        start, length = span
        budget = self.budget * length

        def report(spent: Spent) -> None:
            done = start + length * spent.part_of(budget)
            left = spent.seconds / (done - start) * (1 - done)
            self.report(Progress(f"training the {name}", min(done, 1), max(left, 0), spent.loss))

        trainer = Trainer(networks, schedule, self.device, self.seed)
        return trainer.run(cases, budget, work / f"{name}.safetensors", report)

    def _prepare(self, model: Model, examples: Sequence[Example], work: Path) -> Material:
        architecture, material = model.architecture, Material()
        for number, example in enumerate(examples):
            self.report(Progress(f"reading scan {number + 1} of {len(examples)}"))
            scan, label = example.read()
            targets = targets_of(label, self._parent_draft(model, scan) if label.missing else None)
            region = region_around(targets.certain_atria(), scan.grid, architecture)
            material.scans.append(scan.digest())
            material.members.append(Case.write(work / f"region-{number}", scan, targets, region))
            # A crop would teach a trained localiser that atria are always in the middle.
            if self.parent is None or _exceeds_region(scan, architecture):
                grid = scan.grid.axial(architecture.localiser_spacing_mm)
                whole = Case.write(work / f"whole-{number}", scan, by_atrium(targets), grid)
                material.localiser.append(whole)
        return material

    def _parent_draft(self, model: Model, scan: Scan) -> LabelMap | None:
        if self.parent is None:
            return None
        try:
            return Segmenter(model, self.device).segment(scan)
        except NoAtriaError:
            return None


def _exceeds_region(scan: Scan, architecture: Architecture) -> bool:
    in_plane = np.array(scan.grid.axial(architecture.spacing_mm).shape[:2])
    return bool((in_plane > architecture.region[:2]).any())
