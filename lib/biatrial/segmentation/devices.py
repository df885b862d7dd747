"""Where networks run, and at what precision."""

import copy
import logging
import re
from collections.abc import Callable

import torch
from torch import nn

from biatrial.errors import BiatrialError

CPU = torch.device("cpu")

# Only torch's allocator raises OutOfMemoryError. CUDA's start, cuBLAS and cuDNN say it in words.
_OUT_OF_MEMORY = re.compile(r"out of memory|ALLOC(ATION)?_FAILED")

logger = logging.getLogger(__name__)


def choose_device(name: str = "auto") -> torch.device:
    """The device called `name`; "auto" is the GPU where there is one that works, else the CPU."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present = ["cpu", *(["cuda", *gpus] if gpus else [])]
    if name not in ("auto", *present):
        raise BiatrialError(f"There is no device {name!r}. Choose auto, {', '.join(present)}.")
    device = torch.device(("cuda" if gpus else "cpu") if name == "auto" else name)
    if device.type == "cuda" and (fault := _fault_of(device)):
        cause = f"This build of torch cannot use {device} ({fault})."
        if name != "auto":
            raise BiatrialError(f"{cause} Install one that fits the card and its driver.")
        logger.warning("%s The CPU is used.", cause)
        return CPU
    return device


def working_dtype(device: torch.device) -> torch.dtype:
    """The narrowest type that the device computes with natively."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    features = torch.cpu.get_capabilities()
    return (
        torch.bfloat16 if features.get("avx512_bf16") or features.get("amx_bf16") else torch.float32
    )


def mixed_precision(device: torch.device) -> torch.autocast:
    """A context in which convolutions run in the device's working type."""
    dtype = working_dtype(device)
    reduced = dtype != torch.float32
    return torch.autocast(device.type, dtype if reduced else None, enabled=reduced)


def with_cpu_fallback[Result](
    device: torch.device, work: Callable[[torch.device], Result]
) -> Result:
    """Do some work on a device, and give its memory back. If that runs out, the CPU does it."""
    try:
        try:
            return work(device)
        except RuntimeError as error:
            if not _OUT_OF_MEMORY.search(str(error)):
                raise
        logger.warning("%s is out of memory, so the CPU takes over.", device)
        return work(CPU)
    finally:
        torch.cuda.empty_cache()


def placed(network: nn.Module, device: torch.device) -> nn.Module:
    """A network for use on a device. Models stay on the CPU, where threads can share them."""
    return network if device == CPU else copy.deepcopy(network).to(device)


def _fault_of(device: torch.device) -> str | None:
    """A card or its driver may be too old for torch. One that is full for now still counts."""
    try:
        torch.ones(1, device=device).add_(1).item()
    except (RuntimeError, AssertionError) as error:
        return None if _OUT_OF_MEMORY.search(str(error)) else str(error).partition("\n")[0]
    return None
