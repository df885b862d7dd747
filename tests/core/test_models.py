import json
import shutil

import pytest
import safetensors.torch
import torch

from biatrial.errors import ModelError
from biatrial.networks.unet import ConvUnit
from biatrial.segmentation.devices import mixed_precision
from biatrial.segmentation.model import STARTER, Model, identity
from biatrial.storage import file_digest


def edit_description(folder, change):
    description = json.loads((folder / "model.json").read_text())
    change(description)
    (folder / "model.json").write_text(json.dumps(description))


def drop_a_tensor(folder):
    path = folder / "localiser.safetensors"
    weights = safetensors.torch.load_file(path)
    del weights["head.bias"]
    safetensors.torch.save_file(weights, path)
    edit_description(folder, lambda d: d["files"].update({path.name: file_digest(path)}))


def widen(description):
    description["architecture"]["localiser"]["widths"][0] = 24


DAMAGE = {
    "member-2d.safetensors: the file is missing": lambda f: (f / "member-2d.safetensors").unlink(),
    "member-3d.safetensors: its checksum": lambda f: shutil.copy(
        f / "member-2d.safetensors", f / "member-3d.safetensors"
    ),
    "not the network described.*head.bias": drop_a_tensor,
    "not the network described.*size mismatch": lambda f: edit_description(f, widen),
    "format.*upgrade": lambda f: edit_description(f, lambda d: d.update(format=99)),
    "Invalid JSON": lambda f: (f / "model.json").write_text("{"),
    "has no model.json": lambda f: (f / "model.json").unlink(),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_folder_unlike_its_description_is_refused(tmp_path, message):
    folder = shutil.copytree(STARTER, tmp_path / "model")
    DAMAGE[message](folder)
    with pytest.raises(ModelError, match=message):
        Model.load(folder)


def test_saving_a_loaded_model_changes_nothing(tmp_path):
    Model.load().save(tmp_path / "copy")
    assert identity(tmp_path / "copy") == identity(STARTER)


def test_the_starter_is_small_and_holds_no_pickle():
    assert {path.suffix for path in STARTER.iterdir()} == {".json", ".safetensors"}
    assert sum(path.stat().st_size for path in STARTER.iterdir()) < 25e6


@pytest.mark.parametrize("shape", [(1, 8, 8), (2, 5, 4), (4, 2, 2), (4, 8, 8)])
def test_reduced_precision_keeps_the_gradients_right_on_small_feature_maps(shape):
    torch.manual_seed(0)
    unit = ConvUnit(64, 64, 3).to(memory_format=torch.channels_last_3d)
    features = torch.randn(1, 64, *shape).contiguous(memory_format=torch.channels_last_3d)
    features.requires_grad_()
    direction = torch.randn(1, 64, *shape)
    (exact,) = torch.autograd.grad((unit(features) * direction).sum(), unit[0].weight)
    with mixed_precision(torch.device("cpu")):
        output = unit(features)
    (reduced,) = torch.autograd.grad((output * direction).sum(), unit[0].weight)
    assert (reduced - exact).norm() < 0.15 * exact.norm()
