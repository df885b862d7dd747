"""How long fine-tuning takes when nobody says, and where it looks."""

import itertools
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from biatrial.datasets.folder import examples_in
from biatrial.errors import BiatrialError
from biatrial.segmentation.devices import choose_device
from biatrial.segmentation.model import Model, read_description
from biatrial.training import trainer
from biatrial.training.preprocessing import Preprocessor
from biatrial.training.progress import Budget, silent
from biatrial.training.recipe import load_recipe
from biatrial.training.run import Run
from tests.server.team import small_label, small_scan, small_studies
from tests.support import command, saved


@pytest.fixture
def tiny(tmp_path):
    return small_studies(tmp_path / "studies") / ".biatrial/models/1"


def with_scans(folder, numbers):
    for number in numbers:
        label = small_label().with_voxels(small_label().voxels.copy())
        label.voxels[0, 0, number] = 1
        saved(small_scan(number), folder / f"images/{number}.nii")
        saved(label, folder / f"labels/{number}.nii")
    return folder


@pytest.fixture
def no_work(monkeypatch):
    """A step that does nothing, and a loss that never falls."""
    monkeypatch.setattr(trainer.Trainer, "_step", lambda *_: 1.0)
    monkeypatch.setattr(trainer.Trainer, "_loss_on", lambda *_: 1.0)
    monkeypatch.setattr("biatrial.training.run.calibrated", lambda model, *_: model.model.protocol)


def steps_of(data, parent, out):
    result = command("finetune", data, "--model", parent, "--out", out)
    assert result.status == 0, result.err
    return read_description(out).lineage.steps["members"]


def test_the_time_grows_with_what_is_new_since_the_parent(tmp_path, tiny, no_work):
    data = with_scans(tmp_path / "data", range(1))
    one = steps_of(data, tiny, tmp_path / "one")
    assert steps_of(with_scans(data, range(9)), tiny, tmp_path / "nine") == 3 * one
    assert steps_of(with_scans(data, [9]), tmp_path / "nine", tmp_path / "ten") == one
    assert len(read_description(tmp_path / "ten").lineage.labels) == 10


def test_it_goes_on_for_as_long_as_it_improves(tmp_path, tiny, no_work, monkeypatch):
    data = with_scans(tmp_path / "data", range(1))
    least, losses = steps_of(data, tiny, tmp_path / "least"), iter([1, 0.7, 0.5, 0.49])
    monkeypatch.setattr(trainer.Trainer, "_loss_on", lambda *_: next(losses))
    assert steps_of(data, tiny, tmp_path / "longer") == 4 * least


def test_no_step_is_begun_that_would_end_after_the_limit(tmp_path, tiny, no_work, monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)

    def slow_step(*_):
        clock.now += 17
        return 1.0

    for module in ("trainer", "run"):
        monkeypatch.setattr(f"biatrial.training.{module}.time", clock)
    monkeypatch.setattr(trainer.Trainer, "_step", slow_step)
    data = with_scans(tmp_path / "data", range(1))
    options = ("finetune", data, "--model", tiny, "--out")
    assert "too short" not in command(*options, tmp_path / "m", "--minutes", 1).err
    assert 30 < clock.now <= 60
    assert "too short" in command(*options, tmp_path / "brief", "--minutes", 0.2).err


def test_most_patches_are_centred_where_the_person_edited(tmp_path, tiny):
    (example,) = examples_in(with_scans(tmp_path / "data", [0]))
    draft = example.read()[1]
    draft.voxels[:, :, 10] = 0
    edited = replace(example, draft=saved(draft, tmp_path / "draft.nii"))
    shares = []
    for name, each in {"plain": example, "edited": edited}.items():
        preprocessor = Preprocessor(Model.load(tiny).architecture, tmp_path / name, None, False)
        slices = preprocessor.samples([each], silent)[0].region.focus[:, 0]
        shares.append(np.bincount(slices).max() / len(slices))
    assert shares[0] < 0.2 < 0.6 < shares[1]


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_an_overflow_is_skipped_and_divergence_keeps_the_checkpoint(
    tmp_path, tiny, no_work, monkeypatch, dtype
):
    losses = itertools.chain([1.0, np.inf], itertools.repeat(1.0))
    monkeypatch.setattr(trainer.Trainer, "_step", lambda *_: next(losses))
    monkeypatch.setattr(trainer, "working_dtype", lambda device: dtype)
    monkeypatch.setattr(trainer, "_CHECKPOINT_SECONDS", 0)
    run = Run(load_recipe("finetune"), Budget(steps=4), tmp_path / "m", torch.device("cpu"), tiny)
    examples = examples_in(with_scans(tmp_path / "data", [0]))
    if dtype == torch.float32:
        with pytest.raises(BiatrialError, match="diverged"):
            run.learn(examples)
        assert list(tmp_path.glob(".m.training/*/members.safetensors"))
    assert run.learn(examples).steps == {"members": 4}


def test_a_card_that_torch_cannot_use_is_passed_over_and_named(monkeypatch, caplog):
    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", no_kernel)
    assert choose_device("auto").type == "cpu"
    assert "no kernel image" in caplog.text
    with pytest.raises(BiatrialError, match="no kernel image"):
        choose_device("cuda")
