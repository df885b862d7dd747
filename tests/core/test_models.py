import hashlib
import json
import shutil

import pytest
import safetensors.torch
import torch

import biatrial
from biatrial.errors import ModelError
from biatrial.networks.unet import ConvUnit, DeepConv, UNetSpec
from biatrial.segmentation.devices import mixed_precision
from biatrial.segmentation.model import STARTER, Model, identity, read_description
from biatrial.storage import file_digest
from biatrial.training.optimiser import Muon
from biatrial.training.recipe import load_recipe
from tests.support import command, dataset, dices, scan_file, truth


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


def as_format_1(description):
    description["format"] = 1
    del description["protocol"], description["architecture"]["postprocessing"]


def test_a_folder_of_format_1_keeps_its_identity_drafts_and_fine_tunes(tmp_path):
    old = shutil.copytree(STARTER, tmp_path / "old")
    edit_description(old, as_format_1)
    checksums = "".join(sorted(map(file_digest, old.glob("*.safetensors"))))
    assert identity(old) == hashlib.sha256(checksums.encode()).hexdigest()[:16] != identity(STARTER)
    assert (dices(biatrial.segment(scan_file(), old), truth()) > (0.4, 0.4, 0.85, 0.85)).all()
    data, new = dataset(tmp_path / "data", [1]), tmp_path / "new"
    assert command("finetune", data, "--model", old, "--out", new, "--steps", 1).status == 0
    assert (read_description(new).format, read_description(new).lineage.parent) == (
        2,
        identity(old),
    )


def test_a_published_recipe_keeps_its_own_postprocessing_in_either_format(tmp_path):
    spec = UNetSpec(dimensions=2, widths=(8, 8), slice_strides=(1,))
    paper = load_recipe("tassnet-paper").architecture
    assert (
        paper.postprocessing
        == load_recipe("ensemble12").architecture.postprocessing
        == "components"
    )
    small = paper.model_copy(update={"localiser": None, "members": {"2d": spec}})
    Model.untrained(small).save(tmp_path / "m")
    edit_description(tmp_path / "m", as_format_1)
    assert Model.load(tmp_path / "m").architecture == small


@pytest.mark.parametrize("stride", [(1, 1, 1), (2, 2, 2)])
def test_a_convolution_is_the_same_in_training(stride):
    torch.manual_seed(0)
    layer, features = DeepConv(4, 6, 3, stride, 1, bias=False), torch.randn(1, 4, 5, 9, 8)
    torch.testing.assert_close(layer.train()(features), layer.eval()(features))


def test_muon_takes_pytorchs_steps():
    torch.manual_seed(0)
    ours, theirs, gradients = torch.ones(16, 72), torch.ones(16, 72), torch.randn(3, 16, 72)
    optimisers = (
        Muon([ours], 0.05),
        torch.optim.Muon([theirs], 0, 0.05, 0.9, ns_steps=4, adjust_lr_fn="match_rms_adamw"),
    )
    for ours.grad, theirs.grad in zip(gradients, gradients.clone(), strict=True):
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = 0.01
            optimiser.step()
    assert (ours - theirs).norm() < 0.05 * (theirs - 1).norm()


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
