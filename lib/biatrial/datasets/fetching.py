"""Downloading public data sets. No other code reaches the internet."""

import hashlib
import tarfile
import tomllib
import zipfile
from collections.abc import Iterator
from pathlib import Path

import requests

from biatrial.errors import BiatrialError
from biatrial.parsing import Strict
from biatrial.storage import atomic

CATALOGUE = Path(__file__).with_name("catalogue.toml")

_PIECE_BYTES = 2**20
_TIMEOUT_SECONDS = 60


class Download(Strict):
    """One archive."""

    url: str
    #: The algorithm and the sum, such as "sha256:9f86...".
    checksum: str

    @property
    def name(self) -> str:
        """Its file name."""
        return self.url.partition("?")[0].rpartition("/")[2]

    @property
    def stem(self) -> str:
        """The name of the folder that it is unpacked into."""
        return self.name.partition(".")[0]


class PublicSet(Strict):
    """A data set, with what its owners ask of users. One with no downloads is fetched by hand."""

    title: str
    terms: str
    page: str
    downloads: tuple[Download, ...] = ()


def catalogue() -> dict[str, PublicSet]:
    """The known sets, by short name."""
    return {name: PublicSet(**row) for name, row in tomllib.loads(CATALOGUE.read_text()).items()}


def fetch(download: Download, out: Path, mirror: str | None) -> Iterator[int]:
    """Download an archive, going on from any part that is there; check it; and unpack it in `out`.

    `mirror` is the address of a folder that has the same file. Yields the bytes so far.
    """
    unpacked, part = out / download.stem, out / f"{download.name}.part"
    if unpacked.exists():
        return
    out.mkdir(parents=True, exist_ok=True)
    yield from _download(f"{mirror.rstrip('/')}/{download.name}" if mirror else download.url, part)
    algorithm, _, expected = download.checksum.partition(":")
    with part.open("rb") as file:
        found = hashlib.file_digest(file, algorithm).hexdigest()
    if found != expected:
        part.unlink()
        raise BiatrialError(
            f"{download.name}: its {algorithm} is not the published one. Try again."
        )
    with atomic(unpacked) as staged:
        if download.name.endswith(".zip"):
            with zipfile.ZipFile(part) as zipped:
                zipped.extractall(staged)
        else:
            with tarfile.open(part) as tarred:
                tarred.extractall(staged, filter="data")
    part.unlink()


def _download(url: str, part: Path) -> Iterator[int]:
    have = part.stat().st_size if part.exists() else 0
    headers = {"Range": f"bytes={have}-", "Accept-Encoding": "identity"}
    try:
        with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS) as reply:
            if reply.status_code == requests.codes.range_not_satisfiable:  # it is all there
                return
            reply.raise_for_status()
            with part.open(
                "ab" if reply.status_code == requests.codes.partial_content else "wb"
            ) as file:
                for piece in reply.iter_content(_PIECE_BYTES):
                    file.write(piece)
                    yield file.tell()
    except requests.RequestException as error:
        raise BiatrialError(
            f"{url}: the download failed ({type(error).__name__}). Run the command again to go on."
        ) from error
