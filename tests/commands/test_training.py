import itertools
import shutil

import numpy as np
import pytest
import torch

import biatrial
from biatrial.anatomy.description import Opening
from biatrial.anatomy.openings import describe
from biatrial.datasets.folder import examples_in
from biatrial.segmentation.model import STARTER, identity, read_description
from biatrial.simulation.phantoms import SITES
from biatrial.training.loss import patch_loss
from biatrial.training.progress import Budget
from biatrial.training.recipe import RECIPES, load_recipe
from biatrial.training.run import Run
from biatrial.volumes.grid import bounding_box
from biatrial.volumes.resample import positions
from biatrial.volumes.structures import CAVITIES, Atrium
from tests.support import (
    command,
    dataset,
    dices,
    renumbered,
    saved,
    scan,
    scan_file,
    three_class,
    truth,
)


def score(model, number=3):
    return dices(biatrial.segment(scan_file(number), model, "cpu"), truth(number))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_finetuning_learns_the_sites_thicker_wall_from_three_class_labels(tmp_path, device):
    data, out = dataset(tmp_path / "data", [1, 5], three_class), tmp_path / "model"
    options = ("--scheme", "three-class", "--steps", 50, "--device", device)
    result = command("finetune", data, "--out", out, *options)
    assert f"trained on {device}" in result.out
    assert (score(out)[:2] > score(None)[:2] + 0.03).all()

    lineage = read_description(out).lineage
    assert lineage.parent == identity(STARTER)
    assert {scan(1).digest(), scan(5).digest()} < set(lineage.scans)
    assert "phantom" not in (out / "model.json").read_text()
    assert {path.name for path in tmp_path.iterdir()} == {"data", "model"}


def test_one_correction_and_one_step_teach_the_walls_thickness_and_the_valves_place(tmp_path):
    def set_back(label):
        valve = describe(label).openings[Opening.MITRAL_VALVE].moved(-8)
        points = positions(label.grid).numpy().transpose(2, 1, 0, 3)
        beyond = (valve.height(points) > 0) & (valve.off_axis(points) < valve.radius_mm + 15)
        return label.with_voxels(label.voxels * ~(beyond & np.isin(label.voxels, Atrium.LA.value)))

    data, out = dataset(tmp_path / "data", [0], set_back), tmp_path / "m"
    command("finetune", data, "--out", out, "--steps", 1)
    before, after = (read_description(folder).protocol for folder in (STARTER, out))
    assert (after.RA.wall_mm, after.LA.wall_mm) == pytest.approx(SITES[0].protocol.wall_mm, abs=0.4)
    assert after.LA.valve_mm > before.LA.valve_mm + 2
    old, new = (dices(biatrial.segment(scan_file(2), m), set_back(truth(2))) for m in (None, out))
    assert (new > old + (0.02, 0.02, -0.01, 0.01)).all()


def test_one_correction_teaches_where_the_svc_ends(tmp_path):
    def above_roof_mm(label):
        right, left = (bounding_box(label.reoriented("LPS").voxels == c)[2].stop for c in CAVITIES)
        return (right - left) * label.grid.spacing[2]

    command("finetune", dataset(tmp_path / "data", [0]), "--out", tmp_path / "m", "--steps", 1)
    assert read_description(tmp_path / "m").protocol.svc_mm == above_roof_mm(truth(0)) > 10
    before, after = (biatrial.segment(scan_file(2), m) for m in (None, tmp_path / "m"))
    assert above_roof_mm(before) == read_description(STARTER).protocol.svc_mm
    assert above_roof_mm(after) > above_roof_mm(before)


def test_learning_the_left_atrium_alone_does_not_erase_the_rest(tmp_path):
    data = dataset(tmp_path / "data", [1], lambda label: renumbered(label, [0, 0, 0, 0, 1]))
    command("finetune", data, "--out", tmp_path / "m", "--scheme", "left-atrium", "--steps", 40)
    assert (score(tmp_path / "m") > score(None) - 0.06).all()
    before, after = (read_description(folder).protocol for folder in (STARTER, tmp_path / "m"))
    assert (after.RA.wall_mm, after.LA.wall_mm) == (before.RA.wall_mm, before.LA.wall_mm)


def test_an_interrupted_run_goes_on_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr("biatrial.training.trainer._CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr("biatrial.training.trainer._CHECKPOINT_PAUSE_FACTOR", 0)
    examples, reports = examples_in(dataset(tmp_path / "data", [1])), []

    def learn(name, stop_at=np.inf):
        def report(progress):
            reports.append(progress)
            if progress.done >= stop_at:
                raise KeyboardInterrupt

        run = Run(load_recipe("finetune"), Budget(steps=8), tmp_path / name, torch.device("cpu"),
                  STARTER, report=report)  # fmt: skip
        run.learn(examples)

    learn("straight")
    straight = [report.done for report in reports if report.done]
    reports.clear()
    with pytest.raises(KeyboardInterrupt):
        learn("resumed", stop_at=0.5)
    assert not (tmp_path / "resumed").exists()
    learn("resumed")
    assert [report.done for report in reports if report.done] == straight == sorted(straight)
    assert identity(tmp_path / "resumed") == identity(tmp_path / "straight")


def test_training_goes_on_where_it_was_when_the_device_runs_out_of_memory(tmp_path, monkeypatch):
    data, calls = dataset(tmp_path / "data", [1]), itertools.count()
    options = ("--steps", 5, "--device", "cpu")
    command("finetune", data, "--out", tmp_path / "straight", *options)

    def full_once(*arguments):
        if next(calls) == 5:  # in the third step, which already has one network's gradients
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return patch_loss(*arguments)

    monkeypatch.setattr("biatrial.training.trainer.patch_loss", full_once)
    command("finetune", data, "--out", tmp_path / "moved", *options)
    assert next(calls) == 12
    assert identity(tmp_path / "moved") == identity(tmp_path / "straight")


@pytest.mark.parametrize(("margin", "trains_localiser"), [(0, False), (60, True)])
def test_the_localiser_learns_only_from_scans_larger_than_the_region(
    tmp_path, margin, trains_localiser
):
    box = scan().grid.box_around(truth().cropped(truth().box).grid.corners, margin)
    saved(scan().cropped(box), tmp_path / "data/images/a.nii")
    saved(truth().cropped(box), tmp_path / "data/labels/a.nii")
    command("finetune", tmp_path / "data", "--out", tmp_path / "m", "--steps", 2)
    before, after = (read_description(folder).files for folder in (STARTER, tmp_path / "m"))
    changed = {name for name in before if before[name] != after[name]}
    assert ("localiser.safetensors" in changed) == trains_localiser
    assert "member-3d.safetensors" in changed


def test_bad_input_is_refused_and_leaves_nothing_behind(tmp_path):
    data = dataset(tmp_path / "data", [1], three_class)
    recipe = tmp_path / "mine.toml"
    recipe.write_text((RECIPES / "finetune.toml").read_text().replace("keep_parent", "keep"))
    out = ("--out", tmp_path / "m")
    for arguments, message in [
        (out, "--scheme"),
        (("--out", data), "already exists"),
        ((*out, "--minutes", -1), "--minutes"),
        ((*out, "--device", "cuda:99"), "no device"),
        ((*out, "--recipe", recipe), "members.keep:"),
    ]:
        result = command("finetune", data, *arguments)
        assert (result.status, message in result.err) == (2, True), result
    shutil.copy(scan_file(0), data / "images/phantom-1.nii.gz")
    assert "label's grid" in command("finetune", data, *out, "--scheme", "three-class").err
    assert {path.name for path in tmp_path.iterdir()} == {"data", "mine.toml"}


def test_more_scans_keep_less_of_the_parent():
    kept = [load_recipe("finetune").members.parents_part(scans) for scans in (1, 4, 100)]
    assert kept == pytest.approx([0.5, 0.25, 0.05])
