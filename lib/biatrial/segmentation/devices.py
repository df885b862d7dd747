"""Where networks run, and at what precision."""

import torch

from biatrial.errors import BiatrialError


def choose_device(name: str = "auto") -> torch.device:
    """The device called `name`; "auto" is the GPU where there is one, else the CPU."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present = ["cpu", *(["cuda", *gpus] if gpus else [])]
    if name == "auto":
        return torch.device("cuda" if gpus else "cpu")
    if name not in present:
        raise BiatrialError(f"There is no device {name!r}. Choose auto, {', '.join(present)}.")
    return torch.device(name)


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
