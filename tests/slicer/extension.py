"""The MONAI Label extension's buttons: its requests, made around a real scene of Slicer's."""

import hashlib
import json
import subprocess
import uuid
from pathlib import Path
from urllib.parse import quote_plus

import numpy as np
from monailabel.client.client import MONAILabelClient

from biatrial.volumes.labels import SCRIBBLES, import_label
from tests.support import saved

_WANTED = {"result_extension": ".nrrd", "result_dtype": "uint8", "result_compress": False}


class Scene:
    """Calls the methods of `scene.Scene`, in Slicer's Python."""

    def __init__(self, python):
        self.process = subprocess.Popen(
            [python, "-I", Path(__file__).with_name("scene.py")],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
        )  # fmt: skip

    def __getattr__(self, method):
        def call(*arguments):
            print(
                json.dumps([method, *arguments], default=str), file=self.process.stdin, flush=True
            )
            return json.loads(self.process.stdout.readline())

        return call


class Extension:
    def __init__(self, scene, url, folder, user):
        self.scene, self.url, self.folder = scene, url, folder
        self.client = MONAILabelClient(url, str(folder), user)
        self.names = self.client.info()["labels"]

    def next_sample(self):
        sample = self.client.next_sample("first", {})
        self.open(sample["id"], self.download(sample["id"], sample))
        listed = self.client.datastore()["objects"][self.id]["labels"]["original"]
        names = list(listed["info"]["params"]["label_names"])
        self.scene.apply(self.client.download_label(self.id, "original"), names)

    def download(self, scan_id, info):
        """A cached file of the same name is used again, unless a checksum says otherwise."""

        def matches():
            own = f"SHA256:{hashlib.sha256(cached.read_bytes()).hexdigest()}"
            return info.get("checksum", own) == own

        if not ((cached := self.folder / Path(info["name"]).name).exists() and matches()):
            address = f"{self.url}/datastore/image?image={quote_plus(scan_id)}"
            if failure := self.scene.download(address, cached):
                raise ConnectionError(failure)
        assert matches()
        return cached

    def open(self, name, path):
        self.id, (self.shape, affine) = name, self.scene.open(path)
        self.affine = np.reshape(affine, (4, 4))
        self.scene.add_segments(self.names)

    def upload(self, suffix=".nii.gz"):
        """The reply is not read: the node's name goes on being the ID."""
        self.scene.save_scan(path := self._new(suffix))
        self.client.upload_image(str(path), self.id)

    def run(self):
        path, facts = self.client.infer("biatrial", self.id, dict(_WANTED))
        self.scene.apply(path, sorted(facts["label_names"], key=facts["label_names"].get))

    def paint(self, name, mask):
        """The scribbles' brush lies over other segments; the Segment Editor's replaces them."""
        if name in SCRIBBLES:
            self.scene.add_segments(SCRIBBLES[::-1])
        self.scene.paint(saved(mask, self._new(".nrrd")), name, name not in SCRIBBLES)

    def update(self, model, selected):
        """Choosing another structure afterwards clears the scribbles."""
        names = self.scene.segments()
        self.scene.export(path := self._new(), names)
        segments = [{"name": name, "id": n} for n, name in enumerate(names, 1)]
        params = _WANTED | {"roi": [], "label_info": segments, "selected_label_name": selected}
        reply, _ = self.client.infer(model, self.id, params, str(path))
        self.scene.apply(reply, [selected])
        self.scene.clear([name for name in names if name in SCRIBBLES])

    def submit(self, layered=False):
        names = self.scene.segments()
        kept = [{"name": n, "idx": i} for i, n in enumerate(names, 1) if n not in SCRIBBLES]
        if layered:
            self.scene.save_layers(path := self._new(".seg.nrrd"))
        else:
            self.scene.export(path := self._new(), [segment["name"] for segment in kept])
        return self.client.save_label(self.id, str(path), params={"label_info": kept})

    def shown(self, *names):
        """These segments, or all four, as they would be exported."""
        self.scene.export(path := self._new(), names := names or self.names)
        return import_label(path, "shown", names=dict(enumerate(names, 1))).label

    def _new(self, suffix=".nii.gz"):
        return self.folder / f"{uuid.uuid4().hex}{suffix}"
