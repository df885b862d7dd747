"""A model's networks as ONNX, for other runtimes."""

import logging
import shutil
from pathlib import Path

import torch

from biatrial.errors import BiatrialError
from biatrial.segmentation.model import DESCRIPTION_FILE, Model
from biatrial.storage import atomic, require_vacant
from biatrial.volumes.structures import Structure

_LOCALISER_SHAPE = (160, 160, 22)


def export_onnx(source: Path, out: Path) -> None:
    """Write each network with `model.json` beside them. Inputs have a fixed size: the region's for
    a member, and a 400 mm field of view's for the localiser.
    """
    try:
        import onnxscript  # noqa: F401
    except ImportError:
        raise BiatrialError("ONNX needs biatrial's extra [onnx]. Install that.") from None
    model = Model.load(source)
    require_vacant(out)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with atomic(out) as staged, torch.no_grad():
        staged.mkdir()
        shutil.copy(source / DESCRIPTION_FILE, staged)
        for name, network in model.files.items():
            shape = _LOCALISER_SHAPE if network is model.localiser else model.architecture.region
            example = torch.zeros(1, 1, *shape[::-1])
            if network is model.fusion:
                example = torch.zeros(len(model.members), len(Structure) + 1, *shape[::-1])
            torch.onnx.export(
                network,
                (example,),
                (staged / name).with_suffix(".onnx"),
                input_names=["input"],
                output_names=["logits"],
                external_data=False,
                verbose=False,
            )
