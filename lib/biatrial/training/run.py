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
from biatrial.errors import BiatrialError, TrainingError
from biatrial.networks.sliced import SliceNet
from biatrial.segmentation.devices import choose_device, with_cpu_fallback
from biatrial.segmentation.model import Lineage, Model, identity
from biatrial.segmentation.pipeline import Segmenter
from biatrial.storage import require_vacant
from biatrial.training import distributed, rehearsal
from biatrial.training.calibration import calibrated
from biatrial.training.preprocessing import Preprocessor, Sample
from biatrial.training.progress import TOO_SHORT, Budget, Progress, Reporter, silent
from biatrial.training.recipe import Recipe
from biatrial.training.stages import FUSION, stages_of
from biatrial.training.trainer import Stage, Trainer, TrainerState
from biatrial.version import VERSION

# For fitting the protocol and writing the model.
_CLOSING_PART, _CLOSING_SECONDS = 0.2, 15
_SEEDING = threading.Lock()  # folds on a cluster start in threads, which share torch's generator


@dataclass(frozen=True)
class Run:
    """One run's settings. After an interruption, the same run goes on from where it stopped."""

    recipe: Recipe
    #: With no limit, each stage runs for the recipe's epochs or, if it has none, until it stops
    #: improving.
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
    #: Seconds of the budget that go to the rest of the job, before the run and after it.
    reserved: float = 0

    def learn(self, examples: Sequence[Example]) -> Lineage:
        """Train on scans, and write the model.

        A budget of time is for all of it, from reading the scans to writing the model.
        """
        began = time.monotonic()
        if not any(example.label for example in examples) and not (self.teacher and examples):
            raise BiatrialError("Every labelled scan is locked for testing. Change scans.csv.")
        model = self.starting_model()
        teacher = Model.load(self.teacher) if self.teacher else model if self.parent else None
        budget = self.budget
        if budget == Budget() and not self.recipe.has_length:
            examples, budget = rehearsal.planned(examples, model.lineage, self.seed)
        labels = tuple(filter(None, map(rehearsal.label_hash, examples)))
        model = replace(
            model,
            lineage=model.lineage.model_copy(
                update={"labels": tuple(sorted({*model.lineage.labels, *labels}))}
            ),
        )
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
            if (seconds := budget.seconds - self.reserved - reading) <= 0:
                self.report(Progress("training", caution=TOO_SHORT))
            inherited = teacher.lineage.scans if teacher else ()
            run = replace(self, budget=replace(budget, seconds=max(seconds, 1e-3)))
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
        except TrainingError:
            raise
        except BiatrialError:
            shutil.rmtree(holder, ignore_errors=True)
            raise
        distributed.barrier()
        shutil.rmtree(holder, ignore_errors=True)

    def fit(
        self, model: Model, samples: Sequence[Sample], work: Path, scans: Sequence[str]
    ) -> Lineage:
        """Train each stage, and write the model. It learns from `scans` too, indirectly."""
        deadline = time.monotonic() + self.budget.seconds
        stages = stages_of(model, self.recipe, samples, self.seed)
        total = sum(stage.schedule.share for stage in stages)
        ends = [sum(s.schedule.share for s in stages[:n]) / total for n in range(len(stages) + 1)]
        jobs = list(zip(stages, pairwise(ends), strict=True))
        closing = min(self.budget.seconds * _CLOSING_PART, _CLOSING_SECONDS)
        run = replace(self, budget=replace(self.budget, seconds=self.budget.seconds - closing))
        if self.cluster:
            # Workers leave finished checkpoints, which the loop below only has to take up.
            apart = [job for job in jobs if job[0].name != FUSION]
            remote = replace(run, report=silent, cluster=None)
            list(self.cluster.each(partial(_on_worker, remote, self.cluster.device, work), apart))
        steps = {}
        for stage, (start, end) in jobs:
            (left,) = distributed.means(deadline - closing - time.monotonic())
            is_new = not (work / f"{stage.name}.safetensors").exists()
            if is_new and left < run.budget.seconds * (1 - start):  # an earlier stage ran over
                run = replace(
                    run, budget=replace(run.budget, seconds=max(left, 1e-3) / (1 - start))
                )
            steps[stage.name] = run.train_stage(stage, (start, end), work).steps

        digests = {case: e.digest for e in samples for case in (e.region, e.whole) if e.digest}
        validated = {
            s.name: tuple(digests[c] for c in s.validation) for s in stages if s.validation
        }
        lineage = Lineage(
            parent=identity(self.parent) if self.parent else None,
            scans=tuple(sorted({*model.lineage.scans, *scans, *digests.values()})),
            labels=model.lineage.labels,
            validation=validated,
            steps=steps,
            seed=self.seed,
            device=self.device.type,
            recipe=self.recipe.model_dump(mode="json", exclude={"architecture"}),
            versions={"biatrial": VERSION, "torch": torch.__version__},
        )
        if not distributed.rank():
            real = [each for each in samples if each.digest]
            corrected = [each for each in real if not each.taught] or real
            if corrected and model.architecture.postprocessing == "anatomy":
                protocol = with_cpu_fallback(
                    self.device,
                    lambda device: calibrated(Segmenter(model, device), corrected, deadline),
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

        done = start

        def report(state: TrainerState) -> None:
            nonlocal done
            reached = start + (end - start) * state.part_of(budget)
            left = max(state.seconds / (reached - start) * (1 - reached), 0)
            done = min(max(done, reached), 1)  # it waits where the budget has been doubled
            is_too_slow = state.steps == 1 and state.seconds > budget.seconds
            losses, caution = (
                (state.loss, state.validation_loss),
                TOO_SHORT if is_too_slow else None,
            )
            self.report(
                Progress(f"training the {stage.name}", done, left, state.steps, *losses, caution)
            )

        checkpoint = work / f"{stage.name}.safetensors"
        return Trainer(stage, self.device, self.seed).run(budget, checkpoint, report)


def _on_worker(run: Run, device: str, work: Path, stage: Stage, span: tuple[float, float]) -> None:
    replace(run, device=choose_device(device)).train_stage(stage, span, work)
