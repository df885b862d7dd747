"""The manual names only pages, commands and options that exist, and leaves no command out."""

import re

import pytest
import typer.main

from benchmarks.servers import REPOSITORY
from biatrial.annotation.settings import Settings
from biatrial.cli.main import app

PAGES = sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")])
COMMANDS = typer.main.get_command(app).commands


def options_of(command):
    return {name for each in command.params for name in (*each.opts, *each.secondary_opts)}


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
        command = COMMANDS[name]
        if name == "users" and rest:
            command = command.commands[rest.split()[0]]
        assert set(re.findall(r"--[a-z-]+", rest)) <= options_of(command), name + rest


def test_the_reference_has_every_command_and_each_setting_of_the_server():
    table, _, serve = (REPOSITORY / "docs/reference.md").read_text().partition("## serve")
    assert set(re.findall(r"(?:^\| |, )`([a-z]+)", table.partition("##")[0], re.M)) == set(COMMANDS)
    shown = set(re.findall(r"`(--[a-z-]+)", serve)) - {"--conf"}
    assert shown == options_of(COMMANDS["serve"]) - {"studies"}
    assert {f"--{name.replace('_', '-')}" for name in Settings.model_fields} <= shown
