"""The README's and the manual's examples run, and their commands and names exist."""

import re
import shlex
from pathlib import Path

import click
import pytest

import nearwise as nw
from nearwise._cli import main
from nearwise._columns.kinds import base as columns
from nearwise._supervision.targets import base as targets
from nearwise._utils import schema

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    """Each block's code, after as many empty lines as give it its own line numbers."""
    text = page.read_text(encoding="utf-8")
    found = re.finditer(rf"^```(?:{language})\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
    return ["\n" * text.count("\n", 0, block.start(1)) + block[1] for block in found]


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@pages_with("python")
def test_python_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    try:
        for code in blocks(page, "python"):
            exec(compile(code, str(page), "exec"), names)
    finally:
        for registry in (schema.CLASSES, columns.KINDS, targets.KINDS):
            for name in [name for name, cls in registry.items() if cls.__module__ == "example"]:
                del registry[name]


@pages_with("sh|console")
def test_commands_have_the_options_that_are_shown(page):
    text = "".join(blocks(page, "sh|console")).replace("\\\n", " ")
    for line in re.findall(r"^(?:\$ )?nearwise ([^|\n]+)", text, re.MULTILINE):
        words, command, context = shlex.split(line, comments=True), main, click.Context(main)
        while isinstance(command, click.Group) and not words[0].startswith("-"):
            command = command.get_command(context, words.pop(0))
            assert command, line
        options = [option.opts + option.secondary_opts for option in command.get_params(context)]
        used = {word.partition("=")[0] for word in words if re.match(r"--?[a-z]", word)}
        assert used <= {name for names in options for name in names}, line


def test_the_reference_has_every_public_name():
    text = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    public = {*nw.__all__, *nw.shifts.__all__, *nw.datasets.__all__} - {"shifts", "datasets"}
    results = {"Cohort", "Explanation"}
    assert set(re.findall(r"^::: \S+\.(\w+)$", text, re.MULTILINE)) == public | results


def test_the_menu_has_every_page():
    listed = re.findall(r": (\S+\.md)$", (ROOT / "mkdocs.yml").read_text(encoding="utf-8"), re.M)
    assert {ROOT / "docs" / name for name in listed} == set((ROOT / "docs").rglob("*.md"))


def test_the_readmes_links_lead_somewhere():
    links = re.findall(r"\]\((?!https?:)([^)#]+)", PAGES[0].read_text(encoding="utf-8"))
    assert links and [link for link in links if not (ROOT / link).exists()] == []
