"""Several processes under torchrun. Without it there is one, and these do nothing."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import Tensor

_PATIENCE = timedelta(hours=6)  # the others wait while the first reads a whole data set


@contextmanager
def joined(device: torch.device) -> Iterator[torch.device]:
    """Join the other processes, if torchrun started this one. Yields this one's own device."""
    if not dist.is_torchelastic_launched():
        yield device
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=_PATIENCE)
    try:
        yield device
    finally:
        dist.destroy_process_group()


def world_size() -> int:
    """How many processes there are."""
    return dist.get_world_size() if dist.is_initialized() else 1


def rank() -> int:
    """This one's number. The first, 0, is the one that writes files."""
    return dist.get_rank() if dist.is_initialized() else 0


def all_reduce_sum(tensors: Sequence[Tensor]) -> None:
    """Replace each tensor with its sum over the processes."""
    if world_size() > 1:
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        dist.all_reduce(flat)
        for tensor, part in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
            tensor.copy_(part.view(tensor.shape))


def means(*values: float) -> list[float]:
    """Each value's mean over the processes."""
    if world_size() == 1:
        return list(values)
    totals = torch.tensor(values, device="cuda" if dist.get_backend() == "nccl" else "cpu")
    dist.all_reduce(totals)
    return (totals / world_size()).tolist()


def barrier() -> None:
    """Go on once all have come this far."""
    if world_size() > 1:
        dist.barrier()


@contextmanager
def main_process_first() -> Iterator[None]:
    """The first process goes through a block before the others do."""
    if rank():
        barrier()
    yield
    if not rank():
        barrier()
