"""Several processes under torchrun. Without it there is one, and these do nothing."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

import torch
from torch import Tensor, distributed

_PATIENCE = timedelta(hours=6)  # the others wait while the first reads a whole data set


@contextmanager
def joined(device: torch.device) -> Iterator[torch.device]:
    """Join the other processes, if torchrun started this one. Yields this one's own device."""
    if not distributed.is_torchelastic_launched():
        yield device
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=_PATIENCE)
    try:
        yield device
    finally:
        distributed.destroy_process_group()


def count() -> int:
    """How many processes there are."""
    return distributed.get_world_size() if distributed.is_initialized() else 1


def rank() -> int:
    """This one's number. The first, 0, is the one that writes files."""
    return distributed.get_rank() if distributed.is_initialized() else 0


def add_up(tensors: Sequence[Tensor]) -> None:
    """Replace each tensor with its sum over the processes."""
    if count() > 1:
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        distributed.all_reduce(flat)
        for tensor, part in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
            tensor.copy_(part.view(tensor.shape))


def mean(value: float) -> float:
    """Over the processes."""
    if count() == 1:
        return value
    total = torch.tensor(value, device="cuda" if distributed.get_backend() == "nccl" else "cpu")
    distributed.all_reduce(total)
    return total.item() / count()


def wait() -> None:
    """Go on once all have come this far."""
    if count() > 1:
        distributed.barrier()


@contextmanager
def first_alone() -> Iterator[None]:
    """The first process goes through a block before the others do."""
    if rank():
        wait()
    yield
    if not rank():
        wait()
