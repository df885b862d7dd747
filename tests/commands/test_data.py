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
from biatrial.datasets.manifest import Entry, Split, entries_of, write_manifest
from biatrial.networks.unet import UNetSpec
from biatrial.segmentation.model import Architecture, Model
from biatrial.simulation.phantoms import SITES, phantom
from biatrial.training.recipe import RECIPES, load_recipe
from biatrial.volumes.files import read_scan
from biatrial.volumes.formats import dicom_seg
from biatrial.volumes.grid import Grid
from biatrial.volumes.resample import resample
from tests.dicom import INSTITUTION, PATIENT_ID, write_enhanced, write_series
from tests.server.clients import Site
from tests.support import (
    NAMES,
    SAMPLES,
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
    "nnU-Net version 1": (
        {"imagesTr/c_0000.nii.gz": scan(3), "imagesTr/c_0001.nii.gz": scan(),
         "labelsTr/c.nii.gz": mask(4, 1),
         "dataset.json": json.dumps({"modality": {"0": "MRA", "1": "LGE"},
                                     "labels": {"0": "background", "1": "LA"}})},
        "c", LA_ONLY,
    ),
    "Decathlon, numbered like channels": (
        {"imagesTr/la_0000.nii.gz": scan(), "labelsTr/la_0000.nii.gz": mask(4, 1),
         "dataset.json": json.dumps({"labels": {"0": "background", "1": "LA"}})},
        "la_0000", LA_ONLY,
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
    files = {"D/patient_image_mapping.csv": "patient_ID;image_taken;image_ID;label_ID;Split\n"
             "7;pre;Utah_image_0001;Utah_label_0001;Test\n"}  # fmt: skip
    for site, n in (("Utah", 1), ("Waikato", 3)):
        files[f"D/{site}/images/{site}_image_0001.nii.gz"] = scan(n)
        files[f"D/{site}/labels/{site}_label_0001.nii.gz"] = truth(n)
    assert imported(lay_out(tmp_path / "in", files))[1] == {
        "Utah_image_0001": Entry("7", "Utah", Split.TEST),
        "Waikato_image_0001": Entry("Waikato_image_0001", "Waikato"),
    }


@pytest.mark.parametrize("name", ["a.seg.nrrd", "a.nrrd", "a/Segmentation.nrrd"])
def test_slicers_files_are_imported_by_their_names(tmp_path, name):
    files = {"images/a.nii": scan(), f"labels/{name}": sides_swapped(truth())}
    path = str(lay_out(tmp_path / "in", files) / f"labels/{name}")
    values, header = nrrd.read(path)
    for n, (title, value) in enumerate(zip(NAMES, "2143", strict=True)):
        header |= {
            f"Segment{n}_Name": title,
            f"Segment{n}_LabelValue": value,
            f"Segment{n}_Layer": "0",
        }
    nrrd.write(path, values, header)
    assert same(imported(tmp_path / "in")[0]["a"], truth())


def test_dicom_is_imported_with_its_seg_its_patient_and_its_site(tmp_path):
    folder = lay_out(tmp_path / "in", {"labels/b.nii": truth(3)})
    write_series(scan(), folder / "images/a/lge")
    write_enhanced(scan(3), folder / "images/b.dcm", PatientID="B")
    dicom_seg.encode(truth(), folder / "images/a", "a", True).save_as(folder / "labels/a.dcm")
    labels, entries = imported(folder)
    assert (same(labels["a"], truth()), same(labels["b"], truth(3))) == (True, True)
    assert entries == {"a": Entry(PATIENT_ID, INSTITUTION), "b": Entry("B", INSTITUTION)}
    assert [
        same(example.read()[1], labels[n])
        for n, example in zip("ab", examples_in(folder), strict=True)
    ] == [True] * 2


def test_every_input_is_imported_or_reported(tmp_path):
    strays = ["images/b.img", "images/site/c.nii", "labels/A2.nii", "labels/a/LA.nii", "old/d.nii"]
    files = {"images/a.nii": scan(), "labels/a.nii": truth(), "images/README.txt": "Our scans"}
    folder = lay_out(tmp_path / "in", files | dict.fromkeys(strays, "voxels"))
    result = command("import", folder, "--out", tmp_path / "out")
    assert (result.status, (tmp_path / "out/labels/a.nii.gz").exists()) == (2, True)
    assert re.findall(rf"{folder}/(\S+): not imported", result.err + result.out) == strays


def test_a_sparse_label_is_not_imported_as_a_whole_one(tmp_path):
    files, _, _ = LAYOUTS["nnU-Net"]
    sparse = mask(4, 1)
    sparse.voxels[:, :, 1::2] = 2
    description = json.dumps({"channel_names": {}, "labels": {"LA": 1, "ignore": 2}})
    lay_out(tmp_path / "in", files | {"labelsTr/c.nrrd": sparse, "dataset.json": description})
    result = command("import", tmp_path / "in", "--out", tmp_path / "out")
    assert (result.status, "marked 'ignore'" in result.err) == (2, True)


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


TABLE = {
    "phantom-0": Entry("p", "North"),
    "phantom-2": Entry("p", "North"),
    "phantom-1": Entry("q", "South", Split.VALIDATION),
    "phantom-3": Entry("r", "South", Split.TEST),
    "phantom-4": Entry("s", "North", Split.TEST),
}
CORRECTED = {f"phantom-{n}": truth(n) for n in (0, 2, 3)} | {"phantom-1": LA_ONLY}


@pytest.fixture(scope="module")
def worked(tmp_path_factory):
    """Studies with corrections, a partial one, an accepted draft and a flagged label."""
    studies = shutil.copytree(SAMPLES / "images", tmp_path_factory.mktemp("team") / "studies")
    write_manifest(studies / "scans.csv", TABLE)
    with Site(studies, {}) as site:
        others = {"phantom-4": site.draft("phantom-4"), "phantom-5": sides_swapped(truth(5))}
        for name, label in (CORRECTED | others).items():
            assert site.submit(name, label).is_success
    return studies


@pytest.mark.parametrize("layout", ["dataset", "nnunet", "decathlon"])
def test_an_export_misleads_nobody_and_can_be_imported_again(worked, tmp_path, layout):
    out, expected = tmp_path / "exported", dict(CORRECTED)
    result, again = (command("export", worked, "--out", out, "--format", layout) for _ in range(2))
    assert (result.status, again.status) == (0, 2)
    assert "phantom-4 is left out: its test label is the model's own draft" in result.out

    if layout == "decathlon":
        assert "phantom-1 is left out" in result.out
        del expected["phantom-1"]
    if layout == "nnunet":
        assert json.loads((out / "dataset.json").read_text())["labels"]["ignore"] == 5
        partial = read_scan(out / "labelsTr/phantom-1.nii.gz").voxels
        assert set(partial[np.isin(truth().voxels, (1, 2, 3))].tolist()) == {5}
        assert read_scan(out / "labelsTr/phantom-0.nii.gz").voxels.max() == 4
        assert json.loads((out / "splits_final.json").read_text()) == [
            {"train": ["phantom-1"], "val": ["phantom-0", "phantom-2"]},
            {"train": ["phantom-0", "phantom-2"], "val": ["phantom-1"]},
        ]
    labels, entries = imported(out)
    assert entries == {name: TABLE[name] for name in expected}
    assert all(same(labels[name], label) for name, label in expected.items())


def test_a_locked_patient_is_known_by_the_dicom_tags_too(tmp_path):
    lay_out(tmp_path, {"scans.csv": "id,split\na,test\n"})
    for name in "ab":
        write_series(scan().cropped(np.s_[:4, :4, :]), tmp_path / "images" / name)
    assert [example.locked for example in examples_in(tmp_path, unlabelled=True)] == [True, True]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_recipe_as_people_save_it(tmp_path, encoding, newline):
    text = f"```toml\n# 5 µm, für Zoë\n{(RECIPES / 'tassnet.toml').read_text()}```"
    text = text.replace("dimensions = 3", 'dimensions = "3"')
    if encoding != "cp1252":
        text = re.sub('"(.*?)"', r"“\1”", text).replace(" = ", "\xa0=\xa0")
    (tmp_path / "mine.toml").write_text(text, encoding, newline=newline)
    assert load_recipe(str(tmp_path / "mine.toml")) == load_recipe("tassnet")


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
