"""The wheel, away from the checkout; and that nothing in it calls out."""

import importlib.metadata
import os
import subprocess
import sys

import httpx2
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from benchmarks.servers import REPOSITORY, Server
from tests.support import SAMPLES, scan_file

WATCHED = """
import atexit, runpy, sys
calls = []
OUTWARD = ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname")
sys.addaudithook(lambda event, details: event in OUTWARD and calls.append((event, details)))
atexit.register(lambda: print("calls:", calls))
runpy.run_module("biatrial", run_name="__main__")
"""
BARE = """
import sys
sys.modules.update(dict.fromkeys(
    "PIL SimpleITK bcrypt charset_normalizer fastapi filelock highdicom jinja2 matplotlib "
    "monailabel nrrd openvino pydicom requests skimage tensorboard timm typer".split()))
import biatrial.training.run, biatrial.training.starter.build
print(biatrial.segment(sys.argv[1]).missing)
"""


def test_the_wheel_segments_and_serves_from_any_folder_and_stays_untouched(
    tmp_path, studies, monkeypatch
):
    pip, target = [sys.executable, "-m", "pip", "--quiet"], tmp_path / "installed"
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, REPOSITORY], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    subprocess.run(
        [*pip, "install", "--no-deps", "--no-compile", "--target", target, wheel], check=True
    )
    installed = sorted(target.rglob("*"))
    monkeypatch.setenv("PYTHONPATH", str(target))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setattr("benchmarks.servers.REPOSITORY", tmp_path)

    where = [
        sys.executable,
        "-c",
        "import biatrial, biatrial_app; print(biatrial.__file__, biatrial_app.__file__)",
    ]
    assert subprocess.check_output(where, cwd=tmp_path, text=True).count(str(target)) == 2
    subprocess.run(
        [target / "bin/biatrial", "segment", scan_file(), "--out", "out"], cwd=tmp_path, check=True
    )
    assert (tmp_path / "out/phantom-1.nii.gz").is_file()
    with Server(studies, tmp_path / "log") as server:
        for path in ("/ohif/", "/ohif/app.bundle.css", "/api/report?scan=phantom-1"):
            assert httpx2.get(server.url + path, timeout=120).status_code == 200
    assert sorted(target.rglob("*")) == installed


def test_training_and_drafting_make_no_connection_and_leave_the_home_folder_alone(tmp_path):
    arguments = ["train", SAMPLES, "--out", tmp_path / "m", "--steps", "2", "--folds", "2"]
    (home := tmp_path / "home").mkdir()
    # OpenVINO keeps quiet by itself where it sees CI, and matplotlib lists its fonts once.
    outside = os.environ | {"HOME": str(home), "CI": "", "MPLCONFIGDIR": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", WATCHED, *arguments], env=outside)
    assert printed.endswith(b"calls: []\n")
    assert not list(home.iterdir())


def test_the_core_needs_only_the_numerical_libraries():
    assert subprocess.check_output([sys.executable, "-c", BARE, scan_file()], text=True) == "[]\n"


def test_the_metadata_refuses_what_cannot_start():
    package = importlib.metadata.metadata("biatrial")
    needs = {
        need.name: need.specifier for need in map(Requirement, package.get_all("Requires-Dist"))
    }
    python = SpecifierSet(package["Requires-Python"])
    assert (REPOSITORY / ".python-version").read_text().strip() in python
    assert "3.13" not in python
    assert "2.4.4" not in needs["pydicom"]
    assert "1.26.4" not in needs["numpy"]
    for line in (REPOSITORY / "requirements.txt").read_text().splitlines():
        name, _, pinned = line.partition("#")[0].strip().partition("==")
        assert name not in needs or pinned in needs[name], line
