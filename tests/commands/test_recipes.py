"""The two published methods."""

import csv
import json
import math
import re
import shutil
from collections import Counter

import pytest
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn

import biatrial
from biatrial.networks.sliced import SliceNet
from biatrial.segmentation.model import STARTER, Model, read_description
from biatrial.training.recipe import RECIPES, load_recipe
from tests.support import SAMPLES, command, dices, saved, scan, scan_file, shifted, truth

PAPER, TWELVE = load_recipe("tassnet-paper"), load_recipe("ensemble12")


def crops(folder, patients):
    """Small scans around the atria."""
    rows = ["id,patient,split"]
    for number, patient in zip(range(6), patients, strict=False):
        box = truth(number).grid.box_around(truth(number).centre(), 40)
        saved(scan(number).cropped(box), folder / f"images/s{number}.nii")
        saved(truth(number).cropped(box), folder / f"labels/s{number}.nii")
        rows.append(f"s{number},{patient}")
    (folder / "scans.csv").write_text("\n".join(rows))
    return folder


def narrowed(name, path, *more):
    """A user's copy of a recipe, small enough to learn something in seconds."""
    text = (RECIPES / f"{name}.toml").read_text()
    for old, new in [
        (r"widths = \[32.*", "widths = [8, 8, 16, 16, 16, 16, 16]"),
        ("width = 64", "width = 4"),
        (r"\nspacing_mm = .*", "\nspacing_mm = [2.5, 2.5, 5]"),
        ("batch = [24]", "batch = 1"),
        *more,
    ]:
        text = re.sub(old, new, text)
    path.write_text(text)
    return path


def test_tassnet_is_as_published():
    architecture = PAPER.architecture
    networks = [architecture.localiser, *architecture.members.values()]
    assert [spec.dimensions for spec in networks] == [3, 2, 3]
    assert {(s.widths, s.cardinality, s.fold) for s in networks} == {
        ((32, 64, 128, 256, 512, 512, 512), 8, 1)
    }
    assert (architecture.region, architecture.spacing_mm) == ((256, 256, 44), (0.625, 0.625, 2.5))
    stages = (PAPER.localiser, PAPER.members)
    assert [(s.epochs, s.patience, s.steps_per_epoch) for s in stages] == [
        (250, 50, 250),
        (1000, 100, 250),
    ]
    for stage in stages:
        assert (stage.optimiser, stage.weight_decay, stage.betas) == ("adamw", 0.01, (0.9, 0.999))
        assert (stage.batch, stage.loss.dice, stage.loss.focal, stage.loss.cross_entropy) == (
            4,
            1,
            1,
            0,
        )


@pytest.mark.parametrize(
    ("epoch", "t"), [(0, 0), (1, 1), (125, 125), (249, 249), (250, 0), (999, 249)]
)
def test_tassnets_learning_rate(epoch, t):
    expected = 0.01 + 0.09 * math.exp(-4 * t / 250)
    assert PAPER.members.rate_at(epoch * 250, epoch / 1000) == pytest.approx(expected)


def test_the_ensemble_is_as_published():
    members = TWELVE.architecture.members.values()
    assert Counter(spec.encoder for spec in members) == dict.fromkeys(
        ("plain", "resnet34", "efficientnet_b0", "vgg16_bn"), 3
    )
    assert len({(spec.encoder, spec.split) for spec in members}) == 12
    assert (TWELVE.members.epochs, TWELVE.fusion.epochs) == (300, 30)
    assert TWELVE.fusion.loss.model_dump() == {
        "cross_entropy": 0.2, "dice": 0.4, "log_hausdorff": 0.4, "focal": 0,
    }  # fmt: skip
    for stage in (TWELVE.members, TWELVE.fusion):
        assert [stage.rate_at(0, part) for part in (0, 0.3, 1)] == pytest.approx([1e-4, 1e-2, 1e-6])
    assert (TWELVE.members.augmentation.flip, TWELVE.members.augmentation.turn) == (0.1, 0.1)


@pytest.mark.parametrize(
    ("member", "kernel", "convolutions", "dropout"),
    [("unet-1", 4, 4, {0.2}), ("resnet-1", 3, 32, {0.2}), ("vgg-1", 3, 13, {0})],
)
def test_the_ensembles_encoders(member, kernel, convolutions, dropout):
    network = SliceNet(TWELVE.architecture.members[member], 5)
    layers = [layer for layer in network.encoder.modules() if isinstance(layer, nn.Conv2d)]
    assert sum(layer.kernel_size == (kernel, kernel) for layer in layers) == convolutions
    assert max(layer.out_channels for layer in layers) == 512
    assert {layer.p for layer in network.modules() if isinstance(layer, nn.Dropout)} == dropout


def test_a_pretrained_encoder_is_downloaded_only_when_asked_for_and_only_for_training(
    tmp_path, monkeypatch
):
    try:
        published = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    except LocalEntryNotFoundError:
        pytest.skip("huggingface.co cannot be reached")
    members = """
    plain = { encoder = "resnet18", width = 4 }
    primed = { encoder = "resnet18", width = 4, pretrained = true }"""
    recipe = narrowed("ensemble12", tmp_path / "r.toml", (r"(\n.*encoder = .*)+", members))
    options = ("--out", tmp_path / "m", "--recipe", recipe, "--steps", 1)
    assert command("train", crops(tmp_path / "data", "ab"), *options).status == 0

    monkeypatch.setattr("timm.models._builder.load_pretrained", None)
    errors = {
        name: (member.encoder.layer2[0].conv1.weight - published["layer2.0.conv1.weight"])
        .abs()
        .mean()
        for name, member in Model.load(tmp_path / "m").members.items()
    }
    assert errors["primed"] < 0.005 < errors["plain"]
    refused = command("train", tmp_path / "data", *options[2:], "--out", tmp_path / "n")
    assert refused.status == 2
    assert "resnet18: its pretrained weights could not be downloaded" in refused.err


@pytest.mark.parametrize(("recipe", "rows"), [("tassnet-paper", 3), ("ensemble12", 13)])
def test_a_few_steps_at_full_width_go_through_to_the_table(tmp_path, recipe, rows):
    for number in range(4):
        box = truth(number).grid.box_around(truth(number).centre(), 17)
        saved(scan(number).cropped(box), tmp_path / f"data/images/s{number}.nii")
        saved(truth(number).cropped(box), tmp_path / f"data/labels/s{number}.nii")
    (tmp_path / "data/scans.csv").write_text("id,patient,split\ns3,locked,test\n")
    options = ("--recipe", recipe, "--scheme", "four-class", "--steps", 1)
    result = command("train", tmp_path / "data", "--out", tmp_path / "m", *options)
    assert result.status == 0, result
    table = json.loads((tmp_path / "m-results/table.json").read_text())
    assert len({row["model"] for row in table}) == rows
    assert len(read_description(tmp_path / "m").lineage.scans) == 3

    # After one step a model may well find no atria, but nothing else may go wrong.
    locked = tmp_path / "data/images/s3.nii"
    drafted = command("segment", locked, "--out", tmp_path / "labels", "--model", tmp_path / "m")
    assert drafted.status == 0 or "no atria were found" in drafted.err
    files = (tmp_path / "m-results/predictions/s3.nii.gz", tmp_path / "data/labels/s3.nii")
    scores = json.loads(command("evaluate", *files, "--scheme", "four-class", "--json").out)
    row = next(r for r in table if (r["model"], r["metric"]) == ("combined", "dice"))
    assert scores["mean"][row["structure"]]["dice"] == pytest.approx(row["mean"])
    shutil.rmtree(tmp_path / "m")


def test_folds_are_by_patient_and_each_member_has_a_row(tmp_path):
    data, out = crops(tmp_path / "data", "aabc"), tmp_path / "m"
    recipe = narrowed("tassnet-paper", tmp_path / "r.toml", ("rate = 0.1", "rate = 0.02"))
    result = command("train", data, "--out", out, "--recipe", recipe, "--folds", 3, "--steps", 30)
    assert [line.split()[0] for line in result.out.splitlines()[1:13:4]] == ["combined", "2d", "3d"]
    assert "4 cases of 3 patients" in result.out

    results = tmp_path / "m-results"
    learned = [read_description(fold).lineage for fold in results.glob("fold-*")]
    assert sorted(len(lineage.scans) for lineage in learned) == [2, 3, 3]
    assert all(set(each.validation["members"]) < set(each.scans) for each in learned)
    assert learned[0].recipe["members"]["learning_rate"] == 0.02
    assert len(Model.load(out).members) == 6
    assert {path.name for path in results.glob("*.*")} == {
        "table.txt", "table.csv", "table.json", "cases.csv",
        "dice.png", "best.png", "median.png", "worst.png",
    }  # fmt: skip
    curves = EventAccumulator(str(results / "curves")).Reload().Tags()["scalars"]
    assert any(re.fullmatch(r"fold 2.*members/validation loss", tag) for tag in curves)


def test_the_ensemble_learns_and_can_be_segmented_with_and_fine_tuned(tmp_path):
    # Four patients with one anatomy: whichever a member learns from, it must fit them all.
    data, out = tmp_path / "data", tmp_path / "m"
    for number in range(4):
        box = truth().grid.box_around(truth().centre(), 40 + 1.5 * number)
        saved(scan().cropped(box), data / f"images/s{number}.nii")
        saved(truth().cropped(box), data / f"labels/s{number}.nii")
    fewer = (r"\n(resnet|efficientnet|vgg|unet-3).*", "")
    recipe = narrowed("ensemble12", tmp_path / "r.toml", fewer, ("width = 4", "width = 16"))
    assert command("train", data, "--out", out, "--recipe", recipe, "--steps", 500).status == 0
    lineage, model = read_description(out).lineage, Model.load(out)
    assert list(lineage.steps) == ["members of split 1", "members of split 2", "fusion"]
    assert len(set(lineage.validation.values())) == 2
    assert model.fusion.weight.std() > 0

    command("segment", data / "images", "--out", tmp_path / "labels", "--model", out)
    scores = json.loads(command("evaluate", tmp_path / "labels", data / "labels", "--json").out)
    assert min(case["LA cavity"]["dice"] for case in scores["cases"].values()) > 0.6
    assert (
        command("finetune", data, "--model", out, "--out", tmp_path / "n", "--steps", 2).status == 0
    )


def test_early_stopping(tmp_path):
    edits = [("patience = .*", "patience = 2"), (r"\nepochs = .*", "\nepochs = 500"),
             (r"\nsteps_per.*", ""), ("\nbatch", "\nsteps_per_epoch = 1\nbatch")]  # fmt: skip
    recipe = narrowed("tassnet-paper", tmp_path / "r.toml", *edits)
    command("train", crops(tmp_path / "data", "ab"), "--out", tmp_path / "m", "--recipe", recipe)
    assert all(2 < n < 100 for n in read_description(tmp_path / "m").lineage.steps.values())


def test_a_teacher_labels_the_scans_that_nobody_has(tmp_path):
    data = tmp_path / "data"
    saved(scan(1), data / "images/unlabelled.nii")
    options = (
        "--recipe",
        narrowed("tassnet", tmp_path / "r.toml"),
        "--steps",
        400,
        "--teacher",
        STARTER,
    )
    assert command("train", data, "--out", tmp_path / "m", *options).status == 0
    student, teacher = (biatrial.segment(scan_file(), model) for model in (tmp_path / "m", None))
    assert dices(student, teacher)[2:].min() > 0.6


def test_two_models_are_compared_on_the_same_cases_by_patient(tmp_path):
    data = shutil.copytree(SAMPLES, tmp_path / "data")
    (data / "images/scans.csv").write_text(
        "id,patient\n" + "".join(f"phantom-{n},{n % 2}\n" for n in range(6))
    )
    for number in range(6):
        saved(shifted(truth(number), 3 * (number % 2)), tmp_path / f"moved/phantom-{number}.nii")
    options = ("--against", data / "labels", "--table", tmp_path / "table")
    assert (
        "6 cases of 2 patients"
        in command("evaluate", tmp_path / "moved", data / "labels", *options).out
    )
    rows = csv.DictReader((tmp_path / "table/table.csv").read_text("utf-8-sig").splitlines())
    row = next(r for r in rows if (r["model"], r["metric"]) == ("difference", "dice"))
    # Resampling two patients, one of them perfect, gives none, one or twice the mean loss.
    assert float(row["mean"]) < -0.05
    assert (float(row["low"]), float(row["high"])) == pytest.approx((2 * float(row["mean"]), 0))
