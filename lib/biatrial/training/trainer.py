"""The one trainer: it teaches the networks of a stage, from any start, within a budget."""

import json
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from biatrial.errors import TrainingError
from biatrial.segmentation.devices import CPU, with_cpu_fallback, working_dtype
from biatrial.simulation.rng import Rng
from biatrial.storage import atomic
from biatrial.training import distributed
from biatrial.training.cases import Case
from biatrial.training.loss import patch_loss
from biatrial.training.optimiser import Optimiser
from biatrial.training.patches import draw_patch, fitted
from biatrial.training.progress import Budget
from biatrial.training.schedule import STEADY_PART, UNCHANGED, Augmentation, Schedule

_CHECKPOINT_SECONDS = 20
_CHECKPOINT_PAUSE_FACTOR = 30  # large networks are saved less often
_VALIDATION_PATCHES = 24
_PROBE_PATCHES = 4
# Training goes on for twice as long if its last doubling took this much off the loss.
_WORTHWHILE_GAIN = 0.15
_MOST_OVERFLOWS = 20


@dataclass(frozen=True)
class Stage:
    """Networks that learn side by side, on the same patches. Each has its own loss."""

    name: str
    networks: Mapping[str, nn.Module]
    schedule: Schedule
    cases: Sequence[Case]
    validation: Sequence[Case] = ()


@dataclass
class TrainerState:
    """How far a stage has come."""

    steps: int = 0
    seconds: float = 0
    #: A running mean.
    loss: float = 0
    validation_loss: float | None = None
    best_loss: float = math.inf
    epochs_since_best: int = 0
    stopped_early: bool = False
    #: How often the budget has been doubled, and the loss on some fixed patches at the last look.
    doublings: int = 0
    probe_loss: float | None = None
    looks: int = 0

    def part_of(self, budget: Budget) -> float:
        """From 0 to 1."""
        steps = budget.steps * 2**self.doublings
        next_step = self.seconds / max(self.steps, 1)  # which must end in time too
        shares = (
            self.steps / steps,
            (self.seconds + next_step) / budget.seconds,
            self.stopped_early,
        )
        return min(max(shares), 1)


class Trainer:
    """Trains a stage in place. Its steps depend on the seed alone, however they are shared out."""

    def __init__(self, stage: Stage, device: torch.device, seed: int) -> None:
        self._stage, self._schedule = stage, stage.schedule
        self._module = nn.ModuleDict(stage.networks)
        self._parent = self._copy() if stage.schedule.keep_parent else {}
        self._best: dict[str, Tensor] = {}
        self._optimiser = Optimiser(self._module, stage.schedule)
        self._device = device
        self._seed = seed

    def run(
        self, budget: Budget, checkpoint: Path | None, report: Callable[[TrainerState], None]
    ) -> TrainerState:
        """Train, going on from `checkpoint` if an interrupted run left one."""
        state = self._restore(checkpoint) if checkpoint and checkpoint.exists() else TrainerState()
        with_cpu_fallback(self._device, partial(self._train, state, budget, checkpoint, report))
        self._module.load_state_dict(self._best, strict=False)
        kept = self._schedule.parents_part(len(self._stage.cases))
        for name, weight in self._module.named_parameters() if self._parent else ():
            weight.data.lerp_(self._parent[name], kept)
        self._module.eval()
        return state

    def _train(
        self,
        state: TrainerState,
        budget: Budget,
        checkpoint: Path | None,
        report: Callable[[TrainerState], None],
        device: torch.device,
    ) -> None:
        """Spend the rest of the budget on a device, and leave the networks on the CPU."""
        if device != self._device and distributed.world_size() > 1:
            raise TrainingError(f"{self._device} is out of memory. Free it, and run this again.")
        self._device = device
        self._optimiser.move_to(device)
        began, due = time.monotonic() - state.seconds, state.seconds + _CHECKPOINT_SECONDS
        overflows = 0
        while (part := state.part_of(budget)) < 1:
            loss = self._step(state.steps, self._schedule.rate_at(state.steps, part))
            loss, state.seconds = distributed.means(loss, time.monotonic() - began)
            state.steps += 1
            # In float16 a step may overflow, and the optimiser then leaves it out.
            overflows = 0 if math.isfinite(loss) else overflows + 1
            if overflows > _MOST_OVERFLOWS * (working_dtype(device) == torch.float16):
                raise TrainingError("Training diverged. Lower the recipe's learning_rate.")
            if not overflows:
                state.loss += (loss - state.loss) / min(state.steps, 100)
            self._consider_doubling(state, budget)
            # A last validation only chooses among weights, so one that is the first can wait.
            is_useful = budget.seconds == math.inf or state.validation_loss is not None
            is_last = is_useful and state.part_of(budget) == 1
            if is_last or state.steps % self._schedule.steps_per_epoch == 0:
                self._validate(state)
            if (
                checkpoint
                and not distributed.rank()
                and (state.seconds > due or state.part_of(budget) == 1)
            ):
                took = self._save(checkpoint, state)
                due = state.seconds + max(_CHECKPOINT_SECONDS, took * _CHECKPOINT_PAUSE_FACTOR)
            report(state)
        self._module.cpu()

    def _step(self, number: int, learning_rate: float) -> float:
        """A batch is taken one patch at a time, which also bounds the memory."""
        batch, total = max(self._schedule.batch, distributed.world_size()), 0.0
        self._module.train()
        for place in range(distributed.rank(), batch, distributed.world_size()):
            rng = Rng(self._seed, number, place, device=self._device)
            case = rng.pick(self._stage.cases)
            for loss in self._losses(case, self._schedule.augmentation, rng):
                self._optimiser.backward(loss / batch)
                total += loss.item() * distributed.world_size() / batch / len(self._module)
        distributed.all_reduce_sum(
            [w.grad for w in self._module.parameters() if w.grad is not None]
        )
        self._optimiser.step(learning_rate)
        return total

    def _losses(self, case: Case, most: Augmentation, rng: Rng) -> Iterator[Tensor]:
        shape = fitted(rng.pick(self._schedule.patches), case)
        image, allowed = draw_patch(case, shape, most, rng)
        torch.manual_seed(rng.seed)  # for dropout
        for network in self._stage.networks.values():
            yield patch_loss(network, image, allowed, self._schedule.loss, rng)

    def _consider_doubling(self, state: TrainerState, budget: Budget) -> None:
        """Look halfway to where the learning rate begins to fall, and there."""
        due = budget.steps * STEADY_PART * 2 ** (state.looks - 1)
        if (
            state.doublings == budget.doublings
            or state.looks > state.doublings + 1
            or state.steps < due
        ):
            return
        loss = self._loss_on(self._stage.cases, _PROBE_PATCHES)
        if state.probe_loss is not None and loss < state.probe_loss * (1 - _WORTHWHILE_GAIN):
            state.doublings += 1
        state.probe_loss, state.looks = loss, state.looks + 1

    @torch.no_grad()
    def _loss_on(self, cases: Sequence[Case], patches: int) -> float:
        """On the same few patches each time, of the last cases first."""
        self._module.eval()
        losses = [
            loss
            for number in range(patches)
            for loss in self._losses(
                cases[-1 - number % len(cases)], UNCHANGED, Rng(number, device=self._device)
            )
        ]
        return distributed.means(torch.stack(losses).mean().item())[0]

    def _validate(self, state: TrainerState) -> None:
        """Score patients that are not learned from."""
        if not (cases := self._stage.validation):
            return
        patches = min(_VALIDATION_PATCHES, self._schedule.steps_per_epoch, state.steps)
        loss = self._loss_on(cases, patches)
        state.validation_loss = loss
        if patience := self._schedule.patience:
            state.epochs_since_best += 1
            if loss < state.best_loss:
                state.best_loss, state.epochs_since_best = loss, 0
                self._best = self._copy()
            state.stopped_early = state.epochs_since_best >= patience

    def _copy(self) -> dict[str, Tensor]:
        return {
            name: tensor.to(CPU, copy=True) for name, tensor in self._module.state_dict().items()
        }

    def _save(self, checkpoint: Path, state: TrainerState) -> float:
        """Returns the seconds that it took."""
        began = time.monotonic()
        best = {f"best/{name}": tensor for name, tensor in self._best.items()}
        tensors = self._module.state_dict() | best | self._optimiser.state()
        tensors = {name: tensor.contiguous() for name, tensor in tensors.items()}
        with atomic(checkpoint) as staged:
            safetensors.torch.save_file(tensors, staged, {"state": json.dumps(asdict(state))})
        return time.monotonic() - began

    def _restore(self, checkpoint: Path) -> TrainerState:
        tensors = safetensors.torch.load_file(checkpoint)
        names = list(self._module.state_dict())
        self._module.load_state_dict({name: tensors.pop(name) for name in names})
        self._best = {
            name: tensors.pop(f"best/{name}") for name in names if f"best/{name}" in tensors
        }
        self._optimiser.restore(tensors)
        with safetensors.safe_open(checkpoint, "pt") as stored:
            return TrainerState(**json.loads(stored.metadata()["state"]))
