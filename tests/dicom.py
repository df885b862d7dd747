"""Writing scans as DICOM, and a real Orthanc to hold them."""

import json
import random
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx2
import numpy as np
import pydicom
import pytest
import SimpleITK
from pydicom import Dataset, uid

from benchmarks.servers import free_port
from biatrial.volumes.grid import FLIP_RAS_LPS
from tests.support import eventually

PATIENT_NAME, PATIENT_ID, INSTITUTION = "Phantom^Nobody", "MRN-0042", "Imaginary General"
LOGIN = ("reader", "only for this test")

_UIDS = ("SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID", "FrameOfReferenceUID")
_DETAILS = ("PatientID", "PatientName", "SeriesDescription", "SeriesNumber", "InstanceNumber")
ANONYMISERS = {
    "no UIDs": dict.fromkeys(_UIDS),
    "empty UIDs": dict.fromkeys(_UIDS, ""),
    "one UID for all": dict.fromkeys(_UIDS, "1.2.3"),
    "a word for a UID": dict.fromkeys(_UIDS, "ANONYMOUS"),
    "new UIDs for each file": dict.fromkeys(_UIDS, uid.generate_uid),
    "a new study for each file": {"StudyInstanceUID": uid.generate_uid},
    "no details": dict.fromkeys((*_DETAILS, "Modality", "ImageType", "SliceThickness")),
    "words for dates": dict.fromkeys(
        ("PatientBirthDate", "StudyDate", "StudyTime", "PatientSex", "PatientAge"), "REMOVED"
    ),
    "zeros": dict.fromkeys(("PatientBirthDate", "StudyDate", "SpacingBetweenSlices"), "00000000"),
}


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def header(scan, sop_class, **more):
    dataset = item(
        SOPClassUID=sop_class, SOPInstanceUID=uid.generate_uid(), Modality="MR",
        StudyInstanceUID=uid.generate_uid(entropy_srcs=["study"]), SeriesNumber=7,
        FrameOfReferenceUID=uid.generate_uid(entropy_srcs=["frame"]),
        PatientName=PATIENT_NAME, PatientID=PATIENT_ID, InstitutionName=INSTITUTION,
        ImageType=["ORIGINAL", "PRIMARY", "M"], SeriesDescription="3D IR",
        Columns=scan.grid.shape[0], Rows=scan.grid.shape[1], SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2", BitsAllocated=16, BitsStored=16, HighBit=15,
        PixelRepresentation=0,
    )  # fmt: skip
    dataset.update(more)
    dataset.file_meta = pydicom.dataset.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return dataset


def geometry(scan):
    affine, spacing = FLIP_RAS_LPS @ scan.affine, scan.grid.spacing
    cosines = (affine[:3, :2] / spacing[:2]).T.ravel().round(8).tolist()
    places = [(affine @ (0, 0, k, 1))[:3].round(4).tolist() for k in range(scan.grid.shape[2])]
    return cosines, spacing[1::-1].round(6).tolist(), places


def write_series(scan, folder, compression=None, **more):
    """Shuffled classic files with no suffix and misleading numbers. Returns them in slice order."""
    folder.mkdir(parents=True, exist_ok=True)
    cosines, spacing, places = geometry(scan)
    series, files = uid.generate_uid(), []
    numbers = random.Random(0).sample(range(len(places)), len(places))
    for number, place, pixels in zip(numbers, places, scan.voxels.T.astype("<u2"), strict=True):
        dataset = header(
            scan, uid.MRImageStorage, SeriesInstanceUID=series, InstanceNumber=number,
            ImagePositionPatient=place, ImageOrientationPatient=cosines, PixelSpacing=spacing,
            SliceThickness=round(scan.grid.spacing[2] * 1.1, 3), PixelData=pixels.tobytes(),
        )  # fmt: skip
        dataset.update(more)
        files.append(folder / f"IM{series[-8:]}_{number}")
        if compression == "RLE":
            dataset.compress(uid.RLELossless)
        elif compression:
            compress_with_itk(dataset, pixels, compression, folder / "temporary.dcm")
        dataset.save_as(files[-1], enforce_file_format=True)
    return files


def edited(files, **attributes):
    """As by an anonymiser. None removes an attribute, and a function gives each file its own."""
    for file in files:
        dataset = pydicom.dcmread(file)
        with pydicom.config.disable_value_validation():
            for keyword, value in attributes.items():
                dataset.pop(keyword, None)
                if value is not None:
                    setattr(dataset, keyword, value() if callable(value) else value)
            dataset.save_as(file)
    return files


def compress_with_itk(dataset, pixels, compression, path):
    image = SimpleITK.GetImageFromArray(pixels)
    SimpleITK.WriteImage(image, path, useCompression=True, compressor=compression)
    packed = pydicom.dcmread(path)
    assert packed.file_meta.TransferSyntaxUID.is_compressed
    dataset["PixelData"] = packed["PixelData"]
    dataset.file_meta.TransferSyntaxUID = packed.file_meta.TransferSyntaxUID
    path.unlink()


def write_enhanced(scan, path, kinds=("MAGNITUDE",), **more):
    """One multi-frame file, with its frames shuffled and each on a scale of its own.

    Each further kind of image is brighter than the one before.
    """
    cosines, spacing, places = geometry(scan)
    order = random.Random(0).sample(range(len(places)), len(places))
    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=cosines)],
        PixelMeasuresSequence=[item(PixelSpacing=spacing, SliceThickness=9)],
    )
    frames = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=places[k])],
            PixelValueTransformationSequence=[
                item(RescaleSlope=0.5 ** (1 + k % 2), RescaleIntercept=-5, RescaleType="US")
            ],
            MRImageFrameTypeSequence=[item(ComplexImageComponent=kind)],
        )
        for kind in kinds
        for k in order
    ]
    planes = [
        (scan.voxels.T[k] + 5 + n) * 2 ** (1 + k % 2) for n in range(len(kinds)) for k in order
    ]
    pixels = np.stack(planes).astype("<u2")
    path.parent.mkdir(parents=True, exist_ok=True)
    header(
        scan, uid.EnhancedMRImageStorage, **{"SeriesInstanceUID": uid.generate_uid()} | more,
        NumberOfFrames=len(frames), SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=frames, PixelData=pixels.tobytes(),
    ).save_as(path, enforce_file_format=True)  # fmt: skip
    return path


class Orthanc:
    """It answers this machine alone, and asks for a login."""

    def __init__(self, folder):
        self.program = shutil.which("Orthanc") or shutil.which("Orthanc", path="/usr/sbin")
        if not self.program:
            pytest.skip("Orthanc and its DICOMweb plugin are not installed")
        port = free_port()
        self.url = f"http://127.0.0.1:{port}/dicom-web"
        self.http = httpx2.Client(base_url=f"http://127.0.0.1:{port}", auth=LOGIN, timeout=60)
        self.configuration = Path(folder, "orthanc.json")
        settings = {
            "HttpPort": port, "RemoteAccessAllowed": False, "DicomServerEnabled": False,
            "StorageDirectory": str(folder / "orthanc"), "IndexDirectory": str(folder / "orthanc"),
            "AuthenticationEnabled": True, "RegisteredUsers": dict([LOGIN]),
            "Plugins": ["/usr/share/orthanc/plugins/libOrthancDicomWeb.so"],
            "SyncStorageArea": False,
        }  # fmt: skip
        self.configuration.write_text(json.dumps(settings))

    def __enter__(self):
        self.process = subprocess.Popen(
            [self.program, self.configuration], stderr=subprocess.DEVNULL
        )
        eventually(self._answers)
        return self

    def __exit__(self, *error):
        self.process.terminate()
        self.process.wait()

    def load(self, files):
        for file in files:
            self.http.post("/instances", content=file.read_bytes()).raise_for_status()
        return pydicom.dcmread(files[0]).SeriesInstanceUID

    def segmentations(self, folder):
        found = self.http.post(
            "/tools/find", json={"Level": "Instance", "Query": {"Modality": "SEG"}}
        )
        for name in found.json():
            (folder / name).write_bytes(self.http.get(f"/instances/{name}/file").content)
        return [folder / name for name in found.json()]

    def _answers(self):
        try:
            return self.http.get("/system").is_success
        except httpx2.TransportError:
            return False


class Proxy(ThreadingHTTPServer):
    """Stands before an Orthanc. A test sets `fault`, which may answer in its place."""

    def __init__(self, orthanc):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.orthanc, self.fault = orthanc, lambda request: None
        self.url = f"http://127.0.0.1:{self.server_port}/dicom-web"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        super().__exit__(*error)


class _Relay(BaseHTTPRequestHandler):
    def do_GET(self):
        http = self.server.orthanc.http
        request = http.build_request(
            self.command,
            self.path,
            headers={k: self.headers[k] for k in ("Accept", "Content-Type") if k in self.headers},
            content=self.rfile.read(int(self.headers["Content-Length"] or 0)),
        )
        reply = self.server.fault(request) or http.send(request)
        self.send_response(reply.status_code)
        self.send_header("Content-Type", reply.headers.get("Content-Type", "text/plain"))
        self.send_header("Content-Length", len(reply.content))
        self.end_headers()
        self.wfile.write(reply.content)

    do_POST = do_GET  # noqa: N815

    def log_message(self, *arguments):
        pass
