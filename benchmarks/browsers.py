"""Driving the viewer in Chromium, for benchmarks and tests."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, sync_playwright

#: A 13-inch laptop's window.
LAPTOP = {"width": 1280, "height": 720}

_FLAGS = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--enable-unsafe-swiftshader",
)


def find_chromium() -> str | None:
    """The browser on the PATH."""
    return shutil.which("chromium") or shutil.which("google-chrome")


@contextmanager
def chromium() -> Iterator[Browser]:
    """A headless browser that draws without a GPU."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium(), args=_FLAGS)
