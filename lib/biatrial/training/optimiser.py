"""AdamW; or Muon for the 3D kernels and AdamW for the rest.

Muon orthogonalises each layer's step. In a budget of minutes it fits better and generalises better
than AdamW alone, for a few milliseconds a step.
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from biatrial.segmentation.devices import CPU, working_dtype
from biatrial.training.schedule import Schedule

_MUON_MOMENTUM = 0.9
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_NEWTON_SCHULZ_STEPS = 4


class Muon(torch.optim.Optimizer):
    """`torch.optim.Muon` with "match_rms_adamw", in a type that the device has.

    PyTorch's always computes in bfloat16. A processor that lacks it then spends half of each
    training step here.
    """

    def __init__(self, matrices: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        """Move each matrix along its orthogonalised Nesterov momentum."""
        (group,) = self.param_groups
        for matrix in (each for each in group["params"] if each.grad is not None):
            momentum = self.state[matrix].setdefault("momentum_buffer", torch.zeros_like(matrix))
            momentum.lerp_(matrix.grad, 1 - _MUON_MOMENTUM)
            update = _orthogonalised(matrix.grad.lerp(momentum, _MUON_MOMENTUM))
            matrix.mul_(1 - group["lr"] * group["weight_decay"])
            matrix.add_(update, alpha=-group["lr"] * 0.2 * max(matrix.shape) ** 0.5)


def _orthogonalised(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    matrix = matrix / matrix.norm().clamp(min=1e-7)
    if working_dtype(matrix.device) == torch.bfloat16:
        matrix = matrix.bfloat16()
    a, b, c = _NEWTON_SCHULZ
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix


class Optimiser:
    """Updates a module's weights from their gradients, undoing float16's loss scaling."""

    def __init__(self, module: nn.Module, schedule: Schedule) -> None:
        self._module, self._schedule = module, schedule
        self._device = CPU
        self._set_up()

    def move_to(self, device: torch.device) -> None:
        """Take the module and the momenta to a device, and drop any gradients."""
        self._module.zero_grad()
        if device != self._device:
            state, self._device = self.state(), device
            self._module.to(device)
            self._set_up()
            self.restore(state)

    def backward(self, loss: Tensor) -> None:
        """Add a loss's gradients to those of the next step."""
        self._scaler.scale(loss).backward()

    def step(self, learning_rate: float) -> None:
        """Take one step and clear the gradients."""
        for weight, matrix in self._matrices.items():
            matrix.grad = None if weight.grad is None else _as_matrix(weight.grad)
        for part in self._parts:
            part.param_groups[0]["lr"] = learning_rate
            self._scaler.step(part)
        self._scaler.update()
        self._module.zero_grad()

    def state(self) -> dict[str, Tensor]:
        """The momenta, under flat names."""
        return {
            f"optimiser/{number}/{index}/{key}": tensor
            for number, part in enumerate(self._parts)
            for index, entry in part.state_dict()["state"].items()
            for key, tensor in entry.items()
        }

    def restore(self, state: dict[str, Tensor]) -> None:
        """Take up what `state` returned."""
        whole = [part.state_dict() for part in self._parts]
        for name, tensor in state.items():
            _, number, index, key = name.split("/")
            weight = self._parts[int(number)].param_groups[0]["params"][int(index)]
            # The fused step takes a weight and its momenta to be laid out alike in memory.
            laid_out = torch.empty_like(weight).copy_(tensor) if tensor.ndim else tensor
            whole[int(number)]["state"].setdefault(int(index), {})[key] = laid_out
        for part, stored in zip(self._parts, whole, strict=True):
            part.load_state_dict(stored)

    def _set_up(self) -> None:
        module, schedule, device = self._module, self._schedule, self._device
        self._scaler = torch.GradScaler(device.type, enabled=working_dtype(device) == torch.float16)
        # The first and last layers have too few inputs or outputs to orthogonalise.
        named, is_muon = dict(module.named_parameters()), schedule.optimiser == "muon"
        inner = {n for n, w in named.items() if w.ndim == 5 and not ("head" in n or "stem.0" in n)}
        self._matrices = {w: _as_matrix(w.data) for n, w in named.items() if is_muon and n in inner}
        rest = [weight for weight in named.values() if weight not in self._matrices]
        decay = 0 if is_muon else schedule.weight_decay
        self._parts: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(rest, betas=schedule.betas, weight_decay=decay, fused=True)
        ]
        if self._matrices:
            self._parts.append(Muon(self._matrices.values(), schedule.weight_decay))


def _as_matrix(kernel: Tensor) -> Tensor:
    """A view of a channels-last kernel with one row per output."""
    return kernel.movedim(1, 4).view(len(kernel), -1)
