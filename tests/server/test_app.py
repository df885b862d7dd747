"""The MONAI Label app, used and extended as docs/extending.md shows."""

import json
import re
import shutil
from pathlib import Path

import pytest
from monailabel.client.client import MONAILabelClient, MONAILabelClientException
from monailabel.tasks.activelearning.first import First

from benchmarks.servers import REPOSITORY, Server
from biatrial.errors import BiatrialError
from biatrial.volumes.files import read_scan
from biatrial.volumes.labels import read_label
from biatrial_app.main import BiatrialApp
from tests.server.team import PASSWORD, small_label, small_scan, small_studies
from tests.support import NAMES, command, same, saved

LOOP, MODEL = re.findall(
    r"```python\n(.*?)```", (REPOSITORY / "docs/extending.md").read_text(), re.S
)
OTHERS = """
import json
from monailabel.tasks.activelearning.random import Random

class Listing(TrainTask):
    def config(self):
        return {"name": "run"}

    def __call__(self, request, datastore):
        Path(__file__).with_name(request["name"]).write_text(json.dumps(datastore.datalist()))

def adding(method, name, task):
    inherited = getattr(BiatrialApp, method)
    setattr(BiatrialApp, method, lambda app: inherited(app) | {name: task})

adding("init_infers", "bright", Bright())
adding("init_trainers", "listing", Listing("Lists the labels"))
adding("init_strategies", "stock", Random())
"""


def test_the_loop_with_no_http(tmp_path):
    def correct(draft):
        assert read_label(Path(draft)).grid.matches(small_label().grid)
        return str(saved(small_label(), tmp_path / "correction.nii.gz"))

    script = {"studies": str(small_studies(tmp_path / "studies")), "correct": correct}
    exec(LOOP.replace('{"model": "biatrial"})', '{"model": "biatrial", "minutes": 0.01})'), script)
    app, scan, job = (script[name] for name in ("app", "scan", "job"))
    assert (job["status"], job["version"]) == ("DONE", 3)

    info, datastore = app.info(), app.datastore()
    assert (info["labels"], info["datastore"]) == (NAMES, {"total": 3, "completed": 1})
    assert list(info["models"]) == [
        "biatrial",
        "biatrial_localize",
        "biatrial_refine",
        "biatrial_click",
    ]
    assert info["train_stats"]["biatrial"]["epoch"] == 100
    assert same(read_label(Path(datastore.get_label_uri(scan, "final"))), small_label())
    assert datastore.get_label_info(scan, "final")["revisions"][0]["draft_origin"] == "model 1"
    others = {app.next_sample({"strategy": "first"}).get("id") for _ in range(3)}
    assert others == {"a", "b", "c", None} - {scan}


def test_the_datastore_deletes_nothing(tmp_path):
    datastore = BiatrialApp("biatrial_app", str(small_studies(tmp_path)), {}).datastore()
    for forbidden in (
        lambda: datastore.remove_image("a"),
        lambda: datastore.remove_label("a", "final"),
        lambda: datastore.add_image("a", str(tmp_path / "b.nii"), {}),
    ):
        with pytest.raises(BiatrialError):
            forbidden()
    assert datastore.list_images() == ["a", "b", "c"]


def test_a_stock_strategy_chooses_among_the_scans_that_its_person_may_take(tmp_path):
    class Extended(BiatrialApp):
        def init_strategies(self):
            return {"stock": First()}

    app = Extended("biatrial_app", str(small_studies(tmp_path)), {})
    app.loop.workspace.users.add("ann", PASSWORD, "annotator")
    command("assign", tmp_path, "ann", "a")
    offered = [app.next_sample({"strategy": "stock", "client_id": name}) for name in ("bo", "ann")]
    assert [sample.get("id") for sample in offered] == ["b", "a"]


def test_what_the_app_declares_is_what_the_server_offers(tmp_path):
    app = shutil.copytree(REPOSITORY / "biatrial_app", tmp_path / "mine")
    with (app / "main.py").open("a") as main:
        main.write(MODEL + OTHERS)
    studies = small_studies(tmp_path / "studies", table="id,split\nb,test\n")
    home = (studies / ".biatrial").rename(tmp_path / "elsewhere")
    options = ("--app", str(app), "--conf", "ahead", "0", "--conf", "workspace", str(home))
    with Server(studies, tmp_path / "log", options, stock_launcher=True) as server:
        client = MONAILabelClient(server.url, str(tmp_path))
        assert client.info()["models"]["bright"]["description"] == "Bright voxels"
        as_slicer = {"result_extension": ".nrrd", "result_dtype": "uint8", "device": "cpu"}
        file, _ = client.infer("bright", "a", as_slicer | {"image": str(studies / "c.nii")})
        voxels = small_scan(10).voxels.astype(float)
        bright = small_label().with_voxels(voxels >= (voxels.min() + voxels.max()) / 2)
        found = read_scan(Path(file))
        assert same(bright, found)
        with pytest.raises(MONAILabelClientException, match="device cannot be that"):
            client.infer("bright", "a", {"device": "/dev/null"})

        label = str(saved(small_label(), tmp_path / "label.nii.gz"))
        for name in "ab":
            client.save_label(name, label)
        assert [client.next_sample("stock", {}).get("id") for _ in range(2)] == ["c", None]
        with pytest.raises(MONAILabelClientException, match="name cannot be that"):
            client.train_start("listing", {"name": "../elsewhere"})
        client.train_start("listing", {"name": "listed"})
        assert server.finished_training()["status"] == "DONE"
    assert not (studies / ".biatrial").exists()
    assert [row["image"] for row in json.loads((app / "listed").read_text())] == [
        str(studies / "a.nii")
    ]
