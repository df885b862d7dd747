"""Checking an install, its device and a studies folder. It changes nothing."""

import importlib
import os
import shutil
import sqlite3
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import torch

from biatrial.datasets.manifest import MANIFEST, find_manifest, read_manifest, scan_key
from biatrial.errors import BiatrialError
from biatrial.segmentation.batch import load_segmenter
from biatrial.segmentation.devices import choose_device, working_dtype
from biatrial.simulation.phantoms import SITES, phantom
from biatrial.volumes.files import read_scan
from biatrial.workspace.sources import Folder

_LEAST_FREE_GB = 2
_LEAST_SQLITE = (3, 35)
_REINSTALL = "Install biatrial again, in a new environment, with the README's commands."
_NEEDED = {
    "monailabel.datastore.utils.convert": "`monailabel start_server`",
    "biatrial.volumes.formats.dicom_seg": "DICOM",
}


@dataclass(frozen=True)
class Finding:
    """One result. A fault's text says what to do about it."""

    text: str
    is_fault: bool = False


def check_install(device_name: str) -> Iterator[Finding]:
    """The libraries, the device and the starter."""
    for module, use in _NEEDED.items():
        try:
            importlib.import_module(module)
        except ImportError as error:
            yield Finding(f"{use} cannot work: {error}. {_REINSTALL}", is_fault=True)
        else:
            yield Finding(f"The libraries for {use} load.")
    if sqlite3.sqlite_version_info < _LEAST_SQLITE:
        yield Finding("Python's SQLite is older than 3.35. Use a newer build.", is_fault=True)

    device = choose_device(device_name)
    if device.type == "cpu" and shutil.which("nvidia-smi") and not torch.cuda.is_available():
        yield Finding("This torch cannot use the NVIDIA GPU. For speed, install a CUDA build.")
    scan, _ = phantom(1, SITES[1])
    try:
        segmenter, began = load_segmenter(None, device_name), time.monotonic()
        segmenter.segment(scan)
    except BiatrialError as error:
        yield Finding(f"{error} {_REINSTALL}", is_fault=True)
    else:
        precision = str(working_dtype(device)).removeprefix("torch.")
        yield Finding(f"A draft took {time.monotonic() - began:.1f} s, on {device} in {precision}.")


def check_studies(studies: Path, home: Path | None) -> Iterator[Finding]:
    """Every scan, the manifest, and room for the workspace."""
    home = home or studies / ".biatrial"
    listing = Folder(studies, home).listing()
    unreadable = 0
    for path in listing:
        try:
            if caution := read_scan(studies / path, path).caution:
                yield Finding(f"{path}: {caution}.")
        except BiatrialError as error:
            unreadable += 1
            yield Finding(str(error), is_fault=True)
    if listing:
        yield Finding(f"{len(listing) - unreadable} of {len(listing)} scans can be read.")
    else:
        yield Finding(f"{studies}: it holds no scans. Add NIfTI, NRRD or DICOM.", is_fault=True)

    try:
        rows = read_manifest(find_manifest(studies)).rows
    except BiatrialError as error:
        yield Finding(str(error), is_fault=True)
    else:
        keys = {scan_key(name) for path in listing for name in (path, Path(path).name)}
        if strays := sorted(rows.keys() - keys):
            yield Finding(
                f"{MANIFEST}: no scan is called {', '.join(strays[:5])}. Check the IDs.",
                is_fault=True,
            )
        elif not rows and not any(found.tags.patient for found in listing.values()):
            yield Finding(f"Each scan counts as one patient. List any repeat scans in {MANIFEST}.")

    place = next(path for path in (home, *home.resolve().parents) if path.exists())
    if not os.access(place, os.W_OK):
        yield Finding(f"{place}: it cannot be written to. Give --workspace.", is_fault=True)
    if (free := shutil.disk_usage(place).free / 1e9) < _LEAST_FREE_GB:
        yield Finding(f"{place}: only {free:.1f} GB is free. Make room.", is_fault=True)
