"""`monailabel start_server`, driven by MONAI Label's own client as 3D Slicer drives it."""

import hashlib
import json
import shutil
import subprocess
from pathlib import Path

import httpx2
import nrrd
import numpy as np
import psutil
import pytest
import torch
from monailabel.client.client import MONAILabelClient, MONAILabelClientException

from benchmarks.servers import REPOSITORY, Server
from biatrial.volumes.files import read_scan
from biatrial.volumes.labels import read_label
from biatrial.volumes.schemes import Scheme
from tests.support import (
    NAMES,
    SAMPLES,
    command,
    dices,
    eventually,
    label_file,
    renumbered,
    same,
    saved,
    scan,
    tilted,
    truth,
)

SLICER_INFER = {"result_extension": ".nrrd", "result_dtype": "uint8", "result_compress": False}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stock")
    studies = shutil.copytree(SAMPLES / "images", folder / "my studies")
    with Server(studies, folder / "log", ("--conf", "ahead", "0"), stock_launcher=True) as server:
        yield server


@pytest.fixture
def client(server, tmp_path):
    return MONAILabelClient(server.url, str(tmp_path), "user-xyz")


def segments(*names):
    return {"label_info": [{"name": name, "idx": n} for n, name in enumerate(names, start=1)]}


def drafted(client, scan_id, **more):
    path, _ = client.infer("biatrial", scan_id, dict(SLICER_INFER), **more)
    return read_label(Path(path))


def stored(client, scan_id, tag="final"):
    return read_label(Path(client.download_label(scan_id, tag)), Scheme.FOUR_CLASS)


def test_the_loop_makes_the_next_draft_better(server, client):
    def on_other_scans():
        return np.mean(
            [dices(drafted(client, f"phantom-{n}"), truth(n)) for n in (2, 3, 4)], axis=0
        )

    before = on_other_scans()
    with pytest.raises(MONAILabelClientException, match="nothing to learn from"):
        client.train_start("biatrial", {})
    for number in range(2):
        sample = client.next_sample("first", {})
        assert sample["id"] == f"phantom-{number}"
        drafted(client, sample["id"])
        client.save_label(sample["id"], str(label_file(number)), params=segments(*NAMES))

    client.train_start("biatrial", {"minutes": 0.0})
    percents = [0]
    while (job := client.train_status())["status"] == "RUNNING":
        stats = client.info()["train_stats"]["biatrial"]
        assert job["details"]
        percents.append(stats["epoch"] / stats["total_epochs"])
        eventually(lambda job=job: client.train_status() != job)
    assert job["status"] == "DONE", job
    assert percents == sorted(percents)
    assert job["device"] == ("cuda" if torch.cuda.is_available() else "cpu")
    assert "not yet validated" in " ".join(job["details"])
    assert client.info()["train_stats"]["biatrial"]["best_metric"] == 0

    after = on_other_scans()
    assert after[:2].mean() > before[:2].mean() + 0.005
    assert (after[2:] > 0.85).all()


def test_it_listens_on_loopback_alone(server):
    sockets = psutil.Process(server.process.pid).net_connections()
    assert {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


def test_a_wider_host_is_refused_without_logins(studies, tmp_path):
    for stock in (True, False):
        wide = Server(studies, tmp_path / "log", ("--host", "0.0.0.0"), stock_launcher=stock)
        result = subprocess.run(
            wide.command, cwd=REPOSITORY, capture_output=True, text=True, timeout=120
        )
        assert (result.returncode, "biatrial users add" in result.stderr) == (2, True)


def test_a_second_server_on_the_folder_is_refused(server):
    result = command("serve", server.studies, "--port", server.port)
    assert (result.status, "already running" in result.err) == (2, True)


def test_connect(client):
    info = client.info()
    assert not client.auth_enabled()
    assert "config" not in info
    assert info["labels"] == info["models"]["biatrial"]["labels"] == NAMES
    assert list(info["models"])[:2] == ["biatrial", "biatrial_localize"]
    assert list(info["strategies"]) == [
        "recommended", "uncertainty", "diversity", "random", "first",
    ]  # fmt: skip
    assert type(info["trainers"]["biatrial"]["config"]["minutes"]) is float
    assert info["datastore"]["total"] >= 6


def test_the_next_sample_can_be_downloaded_and_checked(server, client):
    sample = client.next_sample("random", {})
    content = httpx2.get(f"{server.url}/datastore/image", params={"image": sample["id"]}).content
    assert sample["checksum"] == f"SHA256:{hashlib.sha256(content).hexdigest()}"
    assert sample["name"] == f"{sample['id']}.nii.gz"
    assert str(server.studies) not in json.dumps([sample, client.datastore(), client.info()])


def test_auto_segmentation_and_the_localiser(client):
    path, facts = client.infer("biatrial", "phantom-3", dict(SLICER_INFER))
    assert nrrd.read(path)[0].dtype == np.uint8
    assert facts["label_names"] == dict(zip(NAMES, range(1, 5), strict=True))
    path, facts = client.infer("biatrial_localize", "phantom-3", {})
    assert read_scan(Path(path)).voxels[truth(3).voxels > 2].mean() > 0.85
    assert (truth(3).voxels[tuple(slice(*part) for part in facts["region"])] > 0).sum() == (
        truth(3).counts.sum()
    )


def test_a_scan_opened_by_hand(client, tmp_path):
    path = str(saved(tilted(scan(3).reoriented("RAS")), tmp_path / "by hand.nrrd"))
    assert client.upload_image(path, "by hand")["image"] == "by hand"
    session = client.create_session(path)["session_id"]
    uploaded = drafted(client, "by hand")
    assert uploaded.grid.matches(read_scan(Path(path)).grid)
    assert dices(drafted(client, "x", session_id=session), uploaded).min() > 0.5
    assert same(drafted(client, "x", session_id=session), drafted(client, "x", file=path))
    client.remove_session(session)
    with pytest.raises(MONAILabelClientException):
        client.get_session(session)


@pytest.mark.parametrize(
    ("names", "values", "kept"),
    [
        (NAMES[::-1], [0, 4, 3, 2, 1], [0, 1, 2, 3, 4]),
        (["ra_wall", "LA Wall", " RA-cavity", "la cavity"], [0, 1, 2, 3, 4], [0, 1, 2, 3, 4]),
        (NAMES, [0, 0, 2, 3, 4], [0, 0, 2, 3, 4]),
        (NAMES[1:], [0, 0, 1, 2, 3], [0, 0, 2, 3, 4]),
    ],
    ids=["reordered", "retyped", "empty", "deleted"],
)
def test_segments_are_matched_by_name(client, tmp_path, names, values, kept):
    path = saved(renumbered(truth(3), values), tmp_path / "label.nii.gz")
    client.save_label("phantom-3", str(path), params=segments(*names))
    assert same(stored(client, "phantom-3"), renumbered(truth(3), kept))


def test_slicers_idx_counts_a_background_that_it_left_out(client):
    info = [{"name": name, "idx": n} for n, name in enumerate(NAMES, start=2)]
    for listed in (info, [{"name": "background", "idx": 0}, *info]):
        client.save_label("phantom-3", str(label_file(3)), params={"label_info": listed})
        assert same(stored(client, "phantom-3"), truth(3))


def test_a_layered_segmentation_with_the_wall_over_the_cavity(client, tmp_path):
    part = truth(3).cropped(truth(3).box)
    _, header = nrrd.read(str(saved(part, tmp_path / "plain.nrrd")))
    layers = np.stack([renumbered(part, v).voxels for v in ([0, 0, 7, 5, 7], [0, 1, 2, 0, 0])])
    header["space directions"] = np.vstack([[np.nan] * 3, header["space directions"]])
    header["kinds"] = ["list", *header["kinds"]]
    for n, (layer, value) in enumerate([(1, 1), (1, 2), (0, 5), (0, 7)]):
        fields = {"Name": NAMES[n], "Layer": str(layer), "LabelValue": str(value)}
        header |= {f"Segment{n}_{key}": text for key, text in fields.items()}
    nrrd.write(str(tmp_path / "label.seg.nrrd"), layers, header)
    reply = client.save_label(
        "phantom-3", str(tmp_path / "label.seg.nrrd"), params=segments(*NAMES)
    )
    assert same(stored(client, "phantom-3"), truth(3))
    assert f"{truth(3).counts[2]} voxels lay in two segments" in " ".join(reply["notes"])


def test_reopening_a_corrected_scan_never_hides_or_loses_the_correction(client, tmp_path):
    client.save_label("phantom-4", str(label_file(4)), params=segments(*NAMES))
    opened = client.datastore()["objects"]["phantom-4"]["labels"]["original"]
    assert list(opened["info"]["params"]["label_names"]) == NAMES
    assert same(stored(client, "phantom-4", "original"), truth(4))

    draft, facts = client.infer("biatrial", "phantom-4", {})
    assert "already labelled" in facts["notes"][-1]
    with pytest.raises(MONAILabelClientException, match="already corrected"):
        client.save_label("phantom-4", draft, params=segments(*NAMES))
    assert same(stored(client, "phantom-4"), truth(4))


def test_stop_leaves_the_model_and_no_process(server, client):
    client.save_label("phantom-3", str(label_file(3)), params=segments(*NAMES))
    serving, process = client.info()["serving"], psutil.Process(server.process.pid)
    client.train_start("biatrial", {"minutes": 5.0})
    assert client.train_status(check_if_running=True)
    with pytest.raises(MONAILabelClientException, match="429"):
        client.train_start("biatrial", {})
    eventually(process.children)
    stopped = client.train_stop()
    assert (stopped["status"], bool(stopped["details"])) == ("STOPPED", True)
    assert not client.train_status(check_if_running=True)
    assert (client.info()["serving"], process.children()) == (serving, [])


@pytest.mark.parametrize(
    ("method", "path"),
    [
        *[(method, "/model/biatrial") for method in ("GET", "PUT", "DELETE")],
        ("POST", "/reload"),
        ("POST", "/infer/wsi/biatrial"),
        ("POST", "/batch/infer/biatrial"),
        ("POST", "/scoring/sum"),
        ("GET", "/datastore/dataset"),
        ("GET", "/proxy/dicom/wado/studies"),
        ("DELETE", "/datastore/?id=phantom-0"),
        ("DELETE", "/datastore/image?id=phantom-0"),
        ("DELETE", "/datastore/label?id=phantom-0&tag=final"),
    ],
)
def test_the_dangerous_stock_routes_are_closed(server, method, path):
    assert httpx2.request(method, server.url + path).status_code in (404, 405)
