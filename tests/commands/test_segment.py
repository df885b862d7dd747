import json
import shutil
import subprocess
import sys

import pytest

import biatrial
from biatrial.volumes.labels import read_label
from tests.support import (
    SAMPLES,
    command,
    label_file,
    renumbered,
    same,
    saved,
    scan,
    scan_file,
    three_class,
    truth,
)


def test_the_command_and_the_function_give_one_label(tmp_path):
    source = saved(scan(), tmp_path / "my scan.v2.NRRD")
    assert command("segment", source, "--out", tmp_path / "out").status == 0
    assert same(read_label(tmp_path / "out/my scan.v2.nii.gz"), biatrial.segment(scan_file()))


def test_a_doubtful_draft_is_written_with_a_warning_every_time(tmp_path):
    source = saved(scan().with_voxels(scan().voxels[:, :, ::-1]), tmp_path / "reversed.nii")
    for _ in range(2):
        result = command("segment", source, scan_file(), "--out", tmp_path / "out")
        assert (result.status, len(result.out.splitlines())) == (0, 2)
        (warning,) = result.err.splitlines()
        assert "reversed.nii: warning" in warning
        assert "slices in reverse order" in warning


def test_one_bad_scan_does_not_lose_the_others(tmp_path):
    (tmp_path / "bad.nii").write_text("not an image")
    result = command("segment", tmp_path / "bad.nii", scan_file(), "--out", tmp_path / "out")
    assert result.status == 2
    assert "bad.nii: it cannot be read" in result.err
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["phantom-1.nii.gz"]


@pytest.mark.parametrize("through_link", [False, True])
def test_a_scan_is_never_written_over(tmp_path, through_link):
    source = shutil.copy(scan_file(), tmp_path)
    (tmp_path / "link").symlink_to(tmp_path)
    out = tmp_path / "link" if through_link else tmp_path
    result = command("segment", source, "--out", out, "--overwrite")
    assert (result.status, "would replace this scan" in result.err) == (2, True)
    assert (tmp_path / "phantom-1.nii.gz").read_bytes() == scan_file().read_bytes()


def test_two_scans_of_one_name_are_refused_before_anything_is_written(tmp_path):
    twin = saved(scan(), tmp_path / "phantom-1.nrrd")
    result = command("segment", scan_file(), twin, "--out", tmp_path / "out")
    assert (result.status, "would both become" in result.err) == (2, True)
    assert not (tmp_path / "out").exists()


def test_a_draft_may_be_replaced_but_not_once_it_is_edited(tmp_path):
    arguments = ("segment", scan_file(), "--out", tmp_path)
    assert [command(*arguments).status for _ in range(2)] == [0, 0]
    shutil.copy(label_file(), tmp_path)
    assert command(*arguments).status == 2
    assert same(read_label(tmp_path / "phantom-1.nii.gz"), truth())


def test_evaluate_merges_to_the_scheme_and_counts_a_missed_class(tmp_path):
    for number, predicted in ((1, truth(1)), (3, renumbered(truth(3), [0, 2, 1, 0, 4]))):
        saved(predicted, tmp_path / f"predicted/{number}.nii.gz")
        saved(three_class(truth(number)), tmp_path / f"true/{number}.nrrd")
    folders = (tmp_path / "predicted", tmp_path / "true")
    scores = json.loads(command("evaluate", *folders, "--scheme", "three-class", "--json").out)
    assert {name: row["dice"] for name, row in scores["mean"].items()} == {
        "wall": 1, "RA cavity": 0.5, "LA cavity": 1,
    }  # fmt: skip
    assert scores["cases"]["1"]["RA cavity"] == {"dice": 1, "asd_mm": 0, "hd95_mm": 0}
    assert scores["cases"]["3"]["RA cavity"]["hd95_mm"] > 100
    assert "--scheme" in command("evaluate", *folders).err


def test_evaluate_refuses_to_leave_a_case_out(tmp_path):
    shutil.copy(label_file(0), tmp_path)
    result = command("evaluate", tmp_path, SAMPLES / "labels")
    assert (result.status, "no prediction called phantom-1" in result.err) == (2, True)


def test_phantom_makes_the_sample_data_and_replaces_nothing(tmp_path):
    arguments = ("phantom", "--out", tmp_path, "--count", 1, "--seed", 1)
    assert [command(*arguments).status for _ in range(2)] == [0, 2]
    made = read_label(tmp_path / "labels/phantom-1.nii.gz")
    assert (made.voxels != truth().voxels).mean() < 1e-4


def test_help_loads_nothing_heavy():
    run = [sys.executable, "-X", "importtime", "-m", "biatrial", "--help"]
    result = subprocess.run(run, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "numpy", "pydantic"}


def test_doctor_names_a_library_that_the_launcher_lacks(monkeypatch):
    needs = ["numpy<1; extra == 'launcher'", "absent; extra == 'launcher'", "ray; extra == 'ray'"]
    monkeypatch.setattr("importlib.metadata.requires", lambda name: needs)
    result = command("doctor")
    assert result.status == 2
    assert "cannot work without numpy<1, absent." in result.out
