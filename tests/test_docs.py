"""The manual stays true to the code."""

import re
import runpy
import shlex
from pathlib import Path

import click
import pytest

from tests.logs import ROOT, rules_of
from tracekit.cli import main
from tracekit.rules.catalogue import RULES
from tracekit.settings import load_settings

PAGES = {path.name: path for path in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]}


def text(page):
    return PAGES[page].read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(f"^```{language}\n(.*?)^```", text(page), re.MULTILINE | re.DOTALL)


def test_generated_pages_are_current():
    for path, written in runpy.run_path(str(ROOT / "docs" / "generate.py"))["pages"]().items():
        assert path.read_text(encoding="utf-8") == written, "run `make docs`"


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_lead_somewhere_and_the_readme_leads_here(page):
    assert page == "README.md" or f"(docs/{page})" in text("README.md")
    prose = re.sub("^```.*?^```", "", text(page), flags=re.MULTILINE | re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = PAGES[page].parent / (file or page)
        assert target.exists(), file
        if anchor:
            titles = re.findall("^#+ (.*)", text(target.name).lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def test_every_command_shown_has_its_flags_and_every_command_is_shown():
    scripts = [script for page in PAGES for script in blocks(page, "sh")] + [text("commands.md")]
    lines = re.findall("^ *tracekit (.*)", "\n".join(scripts).replace("\\\n", " "), re.MULTILINE)
    root, shown = click.Context(main, **main.context_settings), set()
    for name, *arguments in (
        shlex.split(line, comments=True) for line in lines if "..." not in line
    ):
        command = main.get_command(root, name)
        command.make_parser(click.Context(command, root)).parse_args(arguments)
        shown.add(name)
    assert shown == set(main.list_commands(root))


def test_each_item_of_the_checklist_names_a_rule():
    items = [line for line in text("migration.md").splitlines() if line.startswith("| ")][1:]
    named = [re.findall(r"rules\.md#([a-z-]+)", item) for item in items]
    assert named and all(rules and set(rules) <= set(RULES) for rules in named)


def test_the_example_logs_and_settings_are_read():
    Path("pyproject.toml").write_text("".join(blocks("checking.md", "toml")))
    assert load_settings().thresholds == {"call_unanswered": 45000}
    assert load_settings().models == {"gemini-5-live": "gemini-4-live"}
    for log, rules in zip(blocks("format.md", "json"), (["abnormal-close"], []), strict=True):
        Path("log.jsonl").write_text(log)
        assert rules_of("log.jsonl") == rules
