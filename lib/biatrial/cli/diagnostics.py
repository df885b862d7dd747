"""Checking an install, its device and a studies folder. It changes nothing."""

import importlib.util
import os
import shutil
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import torch
from packaging.requirements import Requirement

from biatrial.datasets.manifest import MANIFEST, read_tables, tables_in
from biatrial.errors import BiatrialError
from biatrial.segmentation.batch import load_segmenter
from biatrial.segmentation.devices import choose_device, working_dtype
from biatrial.volumes.files import read_scan
from biatrial.workspace.catalogue import id_for
from biatrial.workspace.sources import Folder

_LEAST_FREE_GB = 2
_LEAST_SQLITE = (3, 35)
_REINSTALL = "Install biatrial again, in a new environment, with the README's commands."
_TRIAL_SHAPE = (16, 96, 96)


@dataclass(frozen=True)
class Finding:
    """One result. A fault's text says what to do about it."""

    text: str
    is_fault: bool = False


def check_install(device_name: str) -> Iterator[Finding]:
    """The libraries, the device and the starter."""
    yield from _check_core(device_name)
    yield _check_launcher()


def _check_launcher() -> Finding:
    """By what is installed, since importing MONAI Label takes longer than all the rest."""
    if not importlib.util.find_spec("monailabel"):
        return Finding("MONAI Label is not installed, so use `biatrial serve` to start a server.")
    needs = map(Requirement, metadata.requires("biatrial") or ())
    lacking = [
        f"{need.name}{need.specifier}"
        for need in needs
        if need.marker and need.marker.evaluate({"extra": "launcher"}) and not _is_met(need)
    ]
    if lacking:
        cause = f"`monailabel start_server` cannot work without {', '.join(lacking)}."
        return Finding(f"{cause} Install biatrial with its extra `launcher`.", is_fault=True)
    return Finding("The libraries for `monailabel start_server` are installed.")


def _is_met(need: Requirement) -> bool:
    return any(each.version in need.specifier for each in metadata.distributions(name=need.name))


def _check_core(device_name: str) -> Iterator[Finding]:
    try:
        importlib.import_module("biatrial.volumes.formats.dicom_seg")
    except ImportError as error:
        yield Finding(f"DICOM cannot work: {error}. {_REINSTALL}", is_fault=True)
    else:
        yield Finding("The libraries for DICOM load.")
    if sqlite3.sqlite_version_info < _LEAST_SQLITE:
        yield Finding("Python's SQLite is older than 3.35. Use a newer build.", is_fault=True)

    device = choose_device(device_name)
    if device.type == "cpu" and shutil.which("nvidia-smi") and not torch.cuda.is_available():
        yield Finding("This torch cannot use the NVIDIA GPU. For speed, install a CUDA build.")
    try:
        segmenter = load_segmenter(None, device_name)
        noise = torch.randn(1, 1, *_TRIAL_SHAPE, device=device)
        is_sound = bool(segmenter.fused(noise).isfinite().all())
    except BiatrialError as error:
        yield Finding(f"{error} {_REINSTALL}", is_fault=True)
    else:
        precision = str(working_dtype(device)).removeprefix("torch.")
        where = f"on {device} in {precision}"
        if is_sound:
            yield Finding(f"The starter's networks run {where}.")
        else:
            yield Finding(f"The starter gives no numbers {where}. {_REINSTALL}", is_fault=True)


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
        manifest = read_tables(studies, tables_in(studies))
    except BiatrialError as error:
        yield Finding(str(error), is_fault=True)
    else:
        matched = set(manifest.match({id_for(path): path for path in listing}).values())
        if strays := [row.scan for key, row in manifest.rows.items() if key not in matched]:
            yield Finding(
                f"{MANIFEST}: no scan is called {', '.join(strays[:5])}. Check the IDs.",
                is_fault=True,
            )
        elif not manifest.rows and not any(found.tags.patient for found in listing.values()):
            yield Finding(f"Each scan counts as one patient. List any repeat scans in {MANIFEST}.")

    place = next(path for path in (home, *home.resolve().parents) if path.exists())
    if not os.access(place, os.W_OK):
        yield Finding(f"{place}: it cannot be written to. Give --workspace.", is_fault=True)
    if (free := shutil.disk_usage(place).free / 1e9) < _LEAST_FREE_GB:
        yield Finding(f"{place}: only {free:.1f} GB is free. Make room.", is_fault=True)
