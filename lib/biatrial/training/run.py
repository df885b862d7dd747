"""A training run: from labelled scans to a model folder, whether from scratch or from a parent."""

import hashlib
import shutil
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import torch

from biatrial.cluster import Cluster
from biatrial.datasets.folder import Example
from biatrial.errors import BiatrialError
from biatrial.networks.sliced import SliceNet
from biatrial.segmentation.devices import with_cpu_fallback
from biatrial.segmentation.model import Lineage, Model, identity
from biatrial.segmentation.pipeline import Segmenter
from biatrial.storage import require_vacant
from biatrial.training import distributed
from biatrial.training.calibration import calibrated
from biatrial.training.preprocessing import Preprocessor, Sample
from biatrial.training.progress import Budget, Progress, Reporter, silent
from biatrial.training.recipe import Recipe
from biatrial.training.stages import FUSION, stages_of
from biatrial.training.trainer import Stage, Trainer, TrainerState
from biatrial.version import VERSION

_SEEDING = threading.Lock()  # folds on a cluster start in threads, which share torch's generator


@dataclass(frozen=True)
class Run:
    """One run's settings. After an interruption, the same run goes on from where it stopped."""

    recipe: Recipe
    #: With no limit, each stage runs for the recipe's epochs.
    budget: Budget
    out: Path
    device: torch.device
    #: The model to start from; with none, the recipe's networks start from random weights.
    parent: Path | None = None
    seed: int = 0
    report: Reporter = silent
    #: A model to learn from where no person has labelled, in place of the parent.
    teacher: Path | None = None
    #: Where stages run side by side, if not here one after another.
    cluster: Cluster | None = None

    def learn(self, examples: Sequence[Example]) -> Lineage:
        """Train on scans, and write the model.

        Reading the scans counts against a budget of time, up to half of it.
        """
        began = time.monotonic()
        if not any(example.label for example in examples) and not (self.teacher and examples):
            raise BiatrialError("Every labelled scan is locked for testing. Change scans.csv.")
        model = self.starting_model()
        teacher = Model.load(self.teacher) if self.teacher else model if self.parent else None
        with self.work_folder([example.fingerprint() for example in examples]) as work:
            preprocessor = Preprocessor(
                model.architecture,
                work,
                Segmenter(teacher, self.device) if teacher else None,
                localise_crops=self.parent is None,
            )
            with distributed.main_process_first():
                samples = preprocessor.samples(examples, self.report)
            (reading,) = distributed.means(time.monotonic() - began)
            seconds = max(self.budget.seconds - reading, self.budget.seconds / 2)
            inherited = teacher.lineage.scans if teacher else ()
            run = replace(self, budget=replace(self.budget, seconds=seconds))
            return run.fit(model, samples, work, inherited)

    def starting_model(self) -> Model:
        """The parent, or the recipe's networks with this seed's random or pretrained weights."""
        if self.parent is not None:
            return Model.load(self.parent)
        if self.recipe.architecture is None:
            raise BiatrialError("The recipe has no [architecture]. Add one, or start from a model.")
        with _SEEDING:
            torch.manual_seed(self.seed)
            model = Model.untrained(self.recipe.architecture)
        for member in model.members.values():
            if isinstance(member, SliceNet):
                member.pretrain()
        return model

    def key(self, *inputs: object) -> str:
        """A short hash of the settings that decide the result, and of some inputs."""
        models = [folder and identity(folder) for folder in (self.parent, self.teacher)]
        settings = repr((VERSION, self.recipe, self.budget, models, self.seed, inputs))
        return hashlib.sha256(settings.encode()).hexdigest()[:12]

    @contextmanager
    def work_folder(self, *inputs: object) -> Iterator[Path]:
        """A folder beside the model's, which outlives an interruption but not success or bad input.

        What a run with other settings or `inputs` left there is dropped.
        """
        require_vacant(self.out)
        holder = self.out.with_name(f".{self.out.name}.training")
        work = holder / self.key(*inputs)
        with distributed.main_process_first():
            if holder.exists() and not work.exists():
                shutil.rmtree(holder)
            work.mkdir(parents=True, exist_ok=True)
        try:
            yield work
        except BiatrialError:
            shutil.rmtree(holder, ignore_errors=True)
            raise
        distributed.barrier()
        shutil.rmtree(holder, ignore_errors=True)

    def fit(
        self, model: Model, samples: Sequence[Sample], work: Path, scans: Sequence[str]
    ) -> Lineage:
        """Train each stage, and write the model. It learns from `scans` too, indirectly."""
        stages = stages_of(model, self.recipe, samples, self.seed)
        total = sum(stage.schedule.share for stage in stages)
        ends = [sum(s.schedule.share for s in stages[:n]) / total for n in range(len(stages) + 1)]
        jobs = list(zip(stages, pairwise(ends), strict=True))
        if self.cluster:
            # Workers leave finished checkpoints, which the loop below only has to take up.
            apart = [job for job in jobs if job[0].name != FUSION]
            remote = replace(self, report=silent, cluster=None)
            list(self.cluster.each(partial(remote.train_stage, work=work), apart, self.device))
        steps = {stage.name: self.train_stage(stage, span, work).steps for stage, span in jobs}

        digests = {case: e.digest for e in samples for case in (e.region, e.whole) if e.digest}
        validated = {
            s.name: tuple(digests[c] for c in s.validation) for s in stages if s.validation
        }
        lineage = Lineage(
            parent=identity(self.parent) if self.parent else None,
            scans=tuple(sorted({*model.lineage.scans, *scans, *digests.values()})),
            validation=validated,
            steps=steps,
            seed=self.seed,
            device=self.device.type,
            recipe=self.recipe.model_dump(mode="json", exclude={"architecture"}),
            versions={"biatrial": VERSION, "torch": torch.__version__},
        )
        if not distributed.rank():
            real = [each for each in samples if each.digest]
            labelled = [each for each in real if not each.taught] or real
            corrected = [each.region for each in labelled if each.region]
            if corrected and model.architecture.postprocessing == "anatomy":
                protocol = with_cpu_fallback(
                    self.device, lambda device: calibrated(Segmenter(model, device), corrected)
                )
                model = replace(model, protocol=protocol)
            replace(model, lineage=lineage).save(self.out)
        return lineage

    def train_stage(self, stage: Stage, span: tuple[float, float], work: Path) -> TrainerState:
        """Train a stage for a span of the budget: where it starts and where it ends, out of 1."""
        start, end = span
        budget = self.budget * (end - start)
        if self.budget == Budget() and stage.schedule.epochs:
            budget = Budget(steps=stage.schedule.epochs * stage.schedule.steps_per_epoch)

        def report(state: TrainerState) -> None:
            done = start + (end - start) * state.part_of(budget)
            left = max(state.seconds / (done - start) * (1 - done), 0)
            losses = state.loss, state.validation_loss
            self.report(
                Progress(f"training the {stage.name}", min(done, 1), left, state.steps, *losses)
            )

        checkpoint = work / f"{stage.name}.safetensors"
        return Trainer(stage, self.device, self.seed).run(budget, checkpoint, report)
