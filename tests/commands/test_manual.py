"""The manual's links, commands and options exist, and what it says of every command holds."""

import re

import pytest
import typer.main

from benchmarks.servers import REPOSITORY
from biatrial.annotation.settings import Settings
from biatrial.cli.main import app
from tests.server.team import small_label, small_scan
from tests.support import command, saved

PAGES = sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")])
COMMANDS = typer.main.get_command(app).commands


def options_of(known):
    return {name for each in known.params for name in (*each.opts, *each.secondary_opts)}


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere_and_every_command_has_the_options_shown(page):
    text = page.read_text()
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        assert (target := page.parent / file if file else page).exists(), file
        assert not anchor or anchor in anchors_of(target), f"{file}#{anchor}"
    code = re.findall(r"```sh\n.*?```|`[^`\n]+`", text, re.S)
    for name, rest in re.findall(r"\bbiatrial ([a-z]+)([^`#\n]*)", "\n".join(code)):
        if name in ("correction", "accepted"):  # a SEG's description
            continue
        known = COMMANDS[name]
        if name == "users" and rest:
            known = known.commands[rest.split()[0]]
        assert set(re.findall(r"--[a-z-]+", rest)) <= options_of(known), name + rest


def test_the_reference_has_every_command_and_each_setting_of_the_server():
    table, _, serve = (REPOSITORY / "docs/reference.md").read_text().partition("## serve")
    assert set(re.findall(r"(?:^\| |, )`([a-z]+)", table.partition("##")[0], re.M)) == set(COMMANDS)
    shown = set(re.findall(r"`(--[a-z-]+)", serve)) - {"--conf"}
    assert shown == options_of(COMMANDS["serve"]) - {"studies"}
    assert {f"--{name.replace('_', '-')}" for name in Settings.model_fields} <= shown


@pytest.mark.parametrize(
    "line",
    [
        "segment images --out images --overwrite",
        "parts labels/a.nii.gz --out labels/a.nii.gz",
        "evaluate labels labels --table labels",
        "measure images/a.nii.gz labels/a.nii.gz --scar labels/a.nii.gz",
        "measure images/a.nii.gz labels/a.nii.gz --report images/a.nii.gz",
        "cohort . --out scans.csv",
        "agreement labels labels --plot labels/a.nii.gz",
        "finetune . --out labels",
        "train . --out images",
        "import . --out . --spacing 1 1 3",
        "export images --out labels",
    ],
)
def test_no_command_writes_over_its_input(tmp_path, monkeypatch, line):
    monkeypatch.chdir(tmp_path)
    (table := tmp_path / "scans.csv").write_text("id,patient\na,1\n")
    scan = saved(small_scan(), tmp_path / "images/a.nii.gz")
    label = saved(small_label(), tmp_path / "labels/a.nii.gz")
    before = [path.read_bytes() for path in (table, scan, label)]
    assert command(*line.split()).status == 2
    assert [path.read_bytes() for path in (table, scan, label)] == before
