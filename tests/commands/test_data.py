"""Importing, fetching and exporting. The layouts are made here, from their descriptions."""

import hashlib
import io
import json
import re
import shutil
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import nrrd
import numpy as np
import pytest
import torch
from onnx.reference import ReferenceEvaluator

from biatrial.datasets import fetching
from biatrial.datasets.folder import examples_in
from biatrial.datasets.manifest import Entry, Split, entries_of
from biatrial.networks.unet import UNetSpec
from biatrial.segmentation.model import Architecture, Model
from biatrial.simulation.phantoms import SITES, phantom
from biatrial.volumes.grid import Grid
from biatrial.volumes.resample import resample
from tests.support import (
    NAMES,
    command,
    renumbered,
    same,
    saved,
    scan,
    sides_swapped,
    three_class,
    truth,
)

LA_ONLY = renumbered(truth(), [0, 0, 0, 0, 4])


def lay_out(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content) if isinstance(content, str) else saved(
            content, folder / name
        )
    return folder


def imported(folder, *options):
    result = command("import", folder, "--out", folder.parent / "out", *options)
    assert result.status == 0, result
    examples = {e.scan.name.removesuffix(".nii.gz"): e for e in examples_in(folder.parent / "out")}
    return {name: e.read()[1] for name, e in examples.items()}, entries_of(
        folder.parent / "out", examples
    )


def mask(value, on=255):
    return truth().with_voxels((truth().voxels == value) * np.uint8(on))


LAYOUTS = {
    "MBAS": (
        {"T/MBAS_001/MBAS_001_image.nii.gz": scan(), "T/MBAS_001/MBAS_001_label.nii.gz": truth()},
        "MBAS_001", truth(),
    ),
    "MBAS 2024": (
        {"MBAS_002/MBAS_002_gt.nii.gz": scan(),
         "MBAS_002/MBAS_002_label.nii.gz": three_class(truth())},
        "MBAS_002", truth(),
    ),
    "LAScarQS": (
        {"task1/train_data/train_1/enhanced.nii.gz": scan(),
         "task1/train_data/train_1/atriumSegImgMO.nii.gz": mask(4),
         "task1/train_data/train_1/scarSegImgM.nii.gz": mask(2)},
        "task1_train_1", LA_ONLY,
    ),
    "Decathlon": (
        {"H/imagesTr/la_003.nii.gz": scan(), "H/labelsTr/la_003.nii.gz": mask(4, 1),
         "H/imagesTr/._la_003.nii.gz": "litter",
         "H/dataset.json": json.dumps({"labels": {"0": "background", "1": "left atrium"}})},
        "la_003", LA_ONLY,
    ),
    "nnU-Net": (
        {"imagesTr/c_0000.nrrd": scan(), "labelsTr/c.nrrd": renumbered(truth(), [0, 3, 3, 2, 1]),
         "dataset.json": json.dumps(
             {"channel_names": {"0": "LGE"}, "labels": {"background": 0,
              "LA": 1, "RA": 2, "Wall": 3}}
         )},
        "c", truth(),
    ),
    "a mask for each structure": (
        {"images/a.nii": scan()} | {f"labels/a/{name}.nrrd": mask(value) for value, name in
                                    enumerate(("RA_wall", "la wall", "Right atrium", "LA"), 1)},
        "a", truth(),
    ),
}  # fmt: skip


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_becomes_four_class(tmp_path, layout):
    files, name, expected = LAYOUTS[layout]
    labels, _ = imported(lay_out(tmp_path / "in", files))
    assert list(labels) == [name]
    assert same(three_class(labels[name]), three_class(expected))
    assert labels[name].missing == expected.missing


def test_biatria_brings_its_patients_sites_and_split(tmp_path):
    files = {"D/patient_image_mapping.csv": "patient_ID,image_taken,image_ID,label_ID,Split\n"
             "7,pre,Utah_image_0001,Utah_label_0001,Test\n"}  # fmt: skip
    for site, n in (("Utah", 1), ("Waikato", 3)):
        files[f"D/{site}/images/{site}_image_0001.nii.gz"] = scan(n)
        files[f"D/{site}/labels/{site}_label_0001.nii.gz"] = truth(n)
    assert imported(lay_out(tmp_path / "in", files))[1] == {
        "Utah_image_0001": Entry("7", "Utah", Split.TEST),
        "Waikato_image_0001": Entry("waikato_image_0001", "Waikato"),
    }


def test_slicers_files_are_imported_by_their_names(tmp_path):
    files = {"images/a.nii": scan(), "labels/a.seg.nrrd": renumbered(truth(), [0, 2, 1, 4, 3])}
    path = str(lay_out(tmp_path / "in", files) / "labels/a.seg.nrrd")
    values, header = nrrd.read(path)
    for n, (name, value) in enumerate(zip(NAMES, "2143", strict=True)):
        header |= {
            f"Segment{n}_Name": name,
            f"Segment{n}_LabelValue": value,
            f"Segment{n}_Layer": "0",
        }
    nrrd.write(path, values, header)
    assert same(imported(tmp_path / "in")[0]["a"], truth())


def test_the_2018_challenge_gets_its_true_spacing(tmp_path):
    grid = Grid.centred((576, 576, 88), (0.625, 0.625, 1.25), truth().centre())
    parts = {"lgemri": mask(3), "laendo": mask(4), "lawall": mask(2)}
    files = {
        f"Training Set/X1/{name}.nrrd": replace(
            resample(volume, grid), affine=np.diag([-1.0, -1, 1, 1])
        )
        for name, volume in parts.items()
    }
    (label,) = imported(lay_out(tmp_path / "in", files))[0].values()
    assert label.grid.spacing.tolist() == [0.625, 0.625, 1.25]
    assert label.volume_ml(2) == pytest.approx(truth().volume_ml(2), rel=0.1)


def test_a_labs_own_values_a_dry_run_and_a_repeat_across_sets(tmp_path):
    own = {"images/a.nii": scan(), "labels/a.nii": renumbered(truth(), [0, 9, 9, 20, 30])}
    folder, values = lay_out(tmp_path / "own", own), ("--value", "9=wall", "--value", "20=RA")
    result = command("import", folder, "--out", tmp_path / "out", *values)
    assert (result.status, "30 has no name" in result.err) == (2, True)
    values += ("--value", "30=la_cavity")
    assert command("import", folder, "--out", tmp_path / "out", "--dry-run", *values).status == 0
    assert not (tmp_path / "out").exists()
    imported(folder, *values)

    again, label = phantom(1, SITES[0])
    other = {
        "images/b.nii": again,
        "labels/b.nii": label,
        "images/c.nii": scan(3),
        "labels/c.nii": truth(3),
    }
    _, entries = imported(lay_out(tmp_path / "other", other))
    assert [entry.patient for entry in entries.values()] == ["a", "a", "c"]
    assert "two scans would be called" in command("import", folder, "--out", tmp_path / "out").err


@pytest.mark.parametrize("layout", ["dataset", "nnunet", "decathlon"])
def test_exported_corrections_can_be_imported_again(site, tmp_path, layout):
    site.submit("phantom-1", truth(1))
    site.submit("phantom-3", sides_swapped(truth(3)))
    arguments = ("export", site.studies, "--out", tmp_path / "exported", "--format", layout)
    assert [command(*arguments).status for _ in range(2)] == [0, 2]
    labels, _ = imported(tmp_path / "exported")
    assert list(labels) == ["phantom-1"]
    assert same(labels["phantom-1"], truth(1))


def test_onnx_gives_torchs_logits(tmp_path):
    spec = UNetSpec(dimensions=3, widths=(8, 8), slice_strides=(2,), fold=2, cardinality=2)
    architecture = Architecture(members={"3d": spec}, spacing_mm=(1, 1, 1), region=(12, 8, 4))
    Model.untrained(architecture).save(tmp_path / "m")
    assert (
        command("export", tmp_path / "m", "--out", tmp_path / "o", "--format", "onnx").status == 0
    )
    image = torch.randn(1, 1, 4, 8, 12) * 3 + 1
    (logits,) = ReferenceEvaluator(str(tmp_path / "o/member-3d.onnx")).run(
        None, {"input": image.numpy()}
    )
    expected = Model.load(tmp_path / "m").members["3d"](image).detach().numpy()
    assert logits == pytest.approx(expected, abs=1e-3)


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A local host whose first reply breaks off. The catalogue is given its file's sum."""
    lay_out(tmp_path / "packed", {"Task02_Heart/notes.txt": "0123456789" * 300_000})
    content = (
        tmp_path / shutil.make_archive(tmp_path / "a", "tar", tmp_path / "packed")
    ).read_bytes()
    starts = []

    class Host(BaseHTTPRequestHandler):
        def do_GET(self):
            starts.append(int(self.headers["Range"].removeprefix("bytes=").rstrip("-")))
            self.send_response(206)
            self.send_header("Content-Length", len(content) - starts[-1])
            self.end_headers()
            self.wfile.write(
                content[starts[-1] :] if len(starts) > 1 else content[: len(content) // 2]
            )

    with HTTPServer(("127.0.0.1", 0), Host) as host:
        threading.Thread(target=host.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{host.server_port}", hashlib.md5(content).hexdigest(), starts
        host.shutdown()


def test_fetch_asks_resumes_and_checks(mirror, tmp_path, monkeypatch):
    address, checksum, starts = mirror
    arguments = ("fetch", "decathlon", "--out", tmp_path / "got", "--mirror", address)
    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    declined = command(*arguments)
    assert (declined.status, "CC BY-SA" in declined.out, starts) == (1, True, [])

    assert "again to go on" in command(*arguments, "--accept-terms").err
    assert "not the published one" in command(*arguments, "--accept-terms").err
    assert starts[1] > 0
    assert not any((tmp_path / "got").iterdir())

    true_sum = re.sub("md5:[0-9a-f]+", f"md5:{checksum}", fetching.CATALOGUE.read_text())
    monkeypatch.setattr(fetching, "CATALOGUE", lay_out(tmp_path, {"c.toml": true_sum}) / "c.toml")
    assert command(*arguments, "--accept-terms").status == 0
    assert (tmp_path / "got/Task02_Heart/Task02_Heart/notes.txt").stat().st_size == 3_000_000


def test_doctor_names_each_fault_with_its_remedy(studies):
    healthy = command("doctor", studies)
    assert (healthy.status, "6 of 6 scans can be read" in healthy.out) == (0, True)
    lay_out(studies, {"broken.nii": "text", "scans.csv": "id,patient\nnobody,p1\n"})
    faults = [line for line in command("doctor", studies).out.splitlines() if "FAULT" in line]
    assert len(faults) == 2
    assert "broken.nii" in faults[0]
    assert "no scan is called nobody" in faults[1]
    assert not (studies / ".biatrial").exists()
