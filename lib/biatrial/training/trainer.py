"""The one trainer: it teaches the networks of a stage, from any start, within a budget."""

import json
import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from biatrial.datasets.chance import Chance
from biatrial.errors import BiatrialError
from biatrial.networks.unet import UNet
from biatrial.segmentation.devices import mixed_precision, working_dtype
from biatrial.storage import atomic
from biatrial.training.cases import Case
from biatrial.training.loss import allowed_set_loss
from biatrial.training.optimiser import Optimiser
from biatrial.training.patches import draw_patch, fitted
from biatrial.training.progress import Budget
from biatrial.training.recipe import Schedule

_WARM_UP_STEPS = 30
_DECAYING_PART = 0.7
_CHECKPOINT_SECONDS = 20
# Neighbouring voxels teach the same thing, so the loss reads every third one.
_LOSS_STRIDE = 3


@dataclass
class Spent:
    """How far a stage has come."""

    steps: int = 0
    seconds: float = 0
    #: A running mean.
    loss: float = 0

    def part_of(self, budget: Budget) -> float:
        """From 0 to 1."""
        return min(max(self.steps / budget.steps, self.seconds / budget.seconds), 1)


class Trainer:
    """Trains networks side by side on the same patches. Each has its own loss."""

    def __init__(
        self, networks: Mapping[str, UNet], schedule: Schedule, device: torch.device, seed: int
    ) -> None:
        self._networks = dict(networks)
        self._module = nn.ModuleDict(networks).to(device)
        self._parent = [weight.detach().clone() for weight in self._module.parameters()]
        self._scaler = torch.GradScaler(device.type, enabled=working_dtype(device) == torch.float16)
        self._optimiser = Optimiser(self._module, schedule.weight_decay, self._scaler)
        self._schedule = schedule
        self._device = device
        self._seed = seed

    def run(
        self,
        cases: Sequence[Case],
        budget: Budget,
        checkpoint: Path,
        report: Callable[[Spent], None] = lambda spent: None,
    ) -> Spent:
        """Train in place, going on from `checkpoint` if an interrupted run left one."""
        spent = self._restore(checkpoint) if checkpoint.exists() else Spent()
        saved = spent.seconds
        began = time.monotonic() - spent.seconds
        while (part := spent.part_of(budget)) < 1:
            rate = min((spent.steps + 1) / _WARM_UP_STEPS, (1 - part) / _DECAYING_PART, 1)
            loss = self._backward(cases, Chance(self._seed, spent.steps, device=self._device))
            if not math.isfinite(loss):
                raise BiatrialError("Training diverged. Lower the recipe's learning_rate.")
            self._optimiser.step(rate * self._schedule.learning_rate)
            spent.steps += 1
            spent.loss += (loss - spent.loss) / min(spent.steps, 100)
            spent.seconds = time.monotonic() - began
            if spent.seconds - saved > _CHECKPOINT_SECONDS or spent.part_of(budget) == 1:
                self._save(checkpoint, spent)
                saved = spent.seconds
            report(spent)
        for weight, parent in zip(self._module.parameters(), self._parent, strict=True):
            weight.data.lerp_(parent, self._schedule.keep_parent)
        return spent

    def _backward(self, cases: Sequence[Case], chance: Chance) -> float:
        drawn = [chance.pick(cases) for _ in range(self._schedule.batch)]
        shape = fitted(chance.pick(self._schedule.patches), drawn[0])
        patches = [draw_patch(case, shape, self._schedule.augmentation, chance) for case in drawn]
        images, allowed = (torch.stack(part) for part in zip(*patches, strict=True))
        total = 0.0
        for network in self._networks.values():
            # Neighbouring slices, too, teach a 2D network the same thing.
            stride = 2 if network.spec.dimensions == 2 else 1
            slices = slice(chance.pick(range(stride)), None, stride)
            loss = self._loss(network, images[:, None, slices], allowed[:, slices], chance)
            self._scaler.scale(loss).backward()
            total += loss.item()
        return total / len(self._networks)

    def _loss(self, network: UNet, images: Tensor, allowed: Tensor, chance: Chance) -> Tensor:
        with mixed_precision(self._device):
            logits = network(images)
        voxels = slice(chance.pick(range(_LOSS_STRIDE)), None, _LOSS_STRIDE)
        return allowed_set_loss(logits.flatten(2)[..., voxels], allowed.flatten(1)[..., voxels])

    def _save(self, checkpoint: Path, spent: Spent) -> None:
        state = self._module.state_dict() | self._optimiser.state()
        tensors = {name: tensor.contiguous() for name, tensor in state.items()}
        with atomic(checkpoint) as staged:
            safetensors.torch.save_file(tensors, staged, {"spent": json.dumps(asdict(spent))})

    def _restore(self, checkpoint: Path) -> Spent:
        state = safetensors.torch.load_file(checkpoint)
        self._module.load_state_dict({name: state.pop(name) for name in self._module.state_dict()})
        self._optimiser.restore(state)
        with safetensors.safe_open(checkpoint, "pt") as stored:
            return Spent(**json.loads(stored.metadata()["spent"]))
