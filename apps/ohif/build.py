"""The build hook that fetches the OHIF viewer with npm and puts it in the wheel.

The viewer is a dependency, so none of it is committed.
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
# Not the folders, pages and start-up scripts, which are for other modes or name other hosts.
_KEPT = ("*.bundle.*", "*.css", "*.wasm", "*.woff2", "*.svg")
# The published build assumes that it is served from the root of its origin.
_REBASED = {
    ".css": (b"url(/", b"url(/ohif/"),
    ".js": (b'__webpack_require__.p = "/"', b'__webpack_require__.p = "/ohif/"'),
}


class ViewerHook(BuildHookInterface[Any]):
    """Runs for a wheel and for an editable install, which serves the files where they are."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        """Fetch the viewer unless the pinned one is there."""
        stamp = HERE / "dist" / "VERSION"
        if not stamp.is_file() or stamp.read_text() != PACKAGE:
            shutil.rmtree(stamp.parent, ignore_errors=True)
            _fetch(stamp.parent)
            stamp.write_text(PACKAGE)
        if version != "editable":
            for part in ("dist", "src"):
                build_data["force_include"][str(HERE / part)] = f"biatrial_app/ohif/{part}"


def _fetch(target: Path) -> None:
    if (npm := shutil.which("npm")) is None:
        raise SystemExit(
            "Building biatrial needs npm, to fetch the viewer. Install it, or use a wheel."
        )
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([npm, "pack", "--loglevel=error", PACKAGE], cwd=folder, check=True)
        (archive,) = Path(folder).glob("*.tgz")
        if hashlib.sha512(archive.read_bytes()).digest() != base64.b64decode(SHA512):
            raise SystemExit(f"npm's {PACKAGE} does not have the pinned checksum.")
        target.mkdir()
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
