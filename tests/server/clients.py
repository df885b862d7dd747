"""Calls that annotators make, for tests that need no process of their own."""

import json
import tempfile
from pathlib import Path

from fastapi.testclient import TestClient

from biatrial.annotation.loop import Loop
from biatrial.annotation.settings import Settings
from biatrial.server.application import create_app
from biatrial.volumes.labels import read_label
from biatrial.volumes.schemes import Scheme
from tests.support import NAMES, eventually, saved


def as_upload(volume, name="label.nii.gz"):
    with tempfile.TemporaryDirectory() as folder:
        return name, saved(volume, Path(folder, name)).read_bytes()


def as_label(response, suffix=".nii.gz"):
    assert response.status_code == 200, response.text
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, f"label{suffix}")).write_bytes(response.content)
        return read_label(path, Scheme.FOUR_CLASS)


class Site(TestClient):
    def __init__(self, studies, settings):
        self.studies = studies
        self.loop = Loop(studies, Settings.parse(**{"ahead": 0, "device": "cpu"} | settings))
        super().__init__(create_app(self.loop, public=False), "http://localhost")

    def __enter__(self):
        self.loop.start()
        return super().__enter__()

    def __exit__(self, *error):
        self.loop.stop()
        return super().__exit__(*error)

    def next(self, strategy="first", who="ann"):
        return self.post(f"/activelearning/{strategy}", json={"client_id": who}).json()

    def draft(self, scan):
        params = {"params": json.dumps({"result_extension": ".nii.gz"})}
        query = {"image": scan, "output": "image"}
        return as_label(self.post("/infer/biatrial", params=query, data=params))

    def submit(self, scan, label, names=NAMES, who="ann", **more):
        params = {"label_info": [{"name": name} for name in names], "client_id": who} | more
        return self.put(
            "/datastore/label",
            params={"image": scan},
            data={"params": json.dumps(params)},
            files={"label": label if isinstance(label, tuple) else as_upload(label)},
        )

    def label(self, scan, tag="final"):
        return as_label(self.get("/datastore/label", params={"label": scan, "tag": tag}))

    def revisions(self, scan):
        return self.get("/datastore/label/info", params={"label": scan}).json()["revisions"]

    def worklist(self):
        return {row["id"]: row for row in self.get("/api/worklist").json()}

    def train(self, minutes=0.01):
        started = self.post("/train/biatrial", json={"minutes": minutes})
        assert started.status_code == 200, started.text
        eventually(lambda: self.get("/train/").json()["status"] != "RUNNING", 300)
        return self.get("/train/").json()

    def versions(self):
        return self.get("/api/models").json()["versions"]

    def serving(self):
        return self.get("/api/models").json()["sites"]
