"""The build hook that puts the viewer in the package: OHIF as published, and our extension.

Both come through npm, so none of the result is committed.
"""

import base64
import hashlib
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path, PurePosixPath
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PACKAGE = "@ohif/app@3.13.2"  # src/editor.html names this version's bundle
SHA512 = "WZdxmpmG7rqFgW9ZJLcbgr3XCtLi1KDNPoMaeY5PPe6j4G4fjEjjkycZM6C6Zk2F87BKxFfpq+jd5xXZB9E8EA=="

HERE = Path(__file__).parent
#: Where the server reads the viewer, in a wheel and in an editable install alike.
STATIC = HERE.parents[1] / "lib/biatrial/server/viewer/static"

_LEAST_NODE = 26
# Not the folders, pages and start-up scripts, which are for other modes or name other hosts.
_KEPT = ("*.bundle.*", "*.css", "*.wasm", "*.woff2", "*.svg")
# The published build assumes that it is served from the root of its origin.
_REBASED = {
    ".css": (b"url(/", b"url(/ohif/"),
    ".js": (b'__webpack_require__.p = "/"', b'__webpack_require__.p = "/ohif/"'),
}


class ViewerHook(BuildHookInterface[Any]):
    """Runs for a wheel and for an editable install."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        """Fetch OHIF unless the pinned one is there, and build our own files beside it."""
        stamp = STATIC / "ohif" / "VERSION"
        if not stamp.is_file() or stamp.read_text() != PACKAGE:
            shutil.rmtree(stamp.parent, ignore_errors=True)
            _fetch(stamp.parent)
            stamp.write_text(PACKAGE)
        _build()


def _find_npm() -> str:
    node, npm = shutil.which("node"), shutil.which("npm")
    major = subprocess.check_output([node, "-p", "parseInt(process.versions.node)"]) if node else 0
    if npm is None or int(major) < _LEAST_NODE:
        raise SystemExit(
            f"Building biatrial needs Node.js {_LEAST_NODE} with npm, to build the viewer. "
            "Install it, or use a wheel."
        )
    return npm


def _build() -> None:
    npm, lock = _find_npm(), (HERE / "package-lock.json").read_bytes()
    stamp = HERE / "node_modules" / "installed.json"
    if not stamp.is_file() or stamp.read_bytes() != lock:
        subprocess.run([npm, "ci", "--include=dev", "--loglevel=error"], cwd=HERE, check=True)
        stamp.write_bytes(lock)
    subprocess.run([npm, "run", "--silent", "build"], cwd=HERE, check=True)


def _fetch(target: Path) -> None:
    npm = _find_npm()
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([npm, "pack", "--loglevel=error", PACKAGE], cwd=folder, check=True)
        (archive,) = Path(folder).glob("*.tgz")
        if hashlib.sha512(archive.read_bytes()).digest() != base64.b64decode(SHA512):
            raise SystemExit(f"npm's {PACKAGE} does not have the pinned checksum.")
        target.mkdir(parents=True)
        with tarfile.open(archive) as tar:
            for member in tar:
                path = PurePosixPath(member.name)
                wanted = path.parent.name == "dist" and any(map(path.match, _KEPT))
                if (wanted or member.name == "package/LICENSE") and (
                    file := tar.extractfile(member)
                ):
                    content = file.read()
                    if path.suffix in _REBASED:
                        content = content.replace(*_REBASED[path.suffix])
                    (target / path.name).write_bytes(content)
