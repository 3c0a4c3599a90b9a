"""The manual stays true to the code. `integration/test_manual.py` runs its commands."""

import re
import runpy
import shlex
from pathlib import Path

import click
import pytest

from tests.logs import ROOT, rules_of
from tests.manual import PAGES, anchors, blocks, commands, is_generated, links, text
from tracekit.cli import main
from tracekit.rules.catalogue import RULES
from tracekit.settings import load_settings


def test_generated_pages_are_current():
    for path, written in runpy.run_path(str(ROOT / "docs" / "generate.py"))["pages"]().items():
        assert path.read_text(encoding="utf-8") == written, "run `make docs`"


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_lead_somewhere_and_the_readme_leads_here(page):
    assert page == "README.md" or page in [Path(file).name for file, _ in links("README.md")]
    for file, anchor in links(page):
        target = PAGES[page].parent / (file or page)
        assert target.exists(), file
        assert not anchor or anchor in anchors(target)


def test_pages_that_the_code_names_exist():
    folders = ("tracekit", "samples", "schemas", "benchmarks")
    files = (path for folder in folders for path in (ROOT / folder).rglob("*.*"))
    texts = (path.read_text("utf-8") for path in files if path.suffix in (".py", ".json", ".html"))
    named = {page for one in texts for page in re.findall(r"\bdocs/([\w-]+\.md)", one)}
    assert named and named <= set(PAGES)


def test_every_command_shown_has_its_flags_and_every_command_is_shown(cli):
    examples = [one for page in PAGES for block in blocks(page, "sh") for one in commands(block)]
    scripts = [*(one.line for one in examples), text("commands.md"), cli("skill").stdout]
    lines = re.findall("(?:^ *|`)tracekit ([^`\n]*)", "\n".join(scripts), re.MULTILINE)
    root, shown = click.Context(main, **main.context_settings), set()
    for name, *arguments in (
        shlex.split(line, comments=True) for line in lines if "..." not in line
    ):
        command = main.get_command(root, name)
        command.make_parser(click.Context(command, root)).parse_args(arguments)
        shown.add(name)
    assert shown == set(main.list_commands(root))


@pytest.mark.parametrize("page", sorted(page for page in PAGES if not is_generated(page)))
def test_no_command_is_in_a_block_that_is_not_run(page):
    others = (block.text for block in blocks(page) if block.language != "sh")
    assert not re.findall(r"^(?:\$ )?tracekit \w.*", "".join(others), re.MULTILINE)


def test_each_item_of_the_checklist_names_a_rule():
    items = [line for line in text("migration.md").splitlines() if line.startswith("| ")][1:]
    named = [re.findall(r"rules\.md#([a-z-]+)", item) for item in items]
    assert named and all(rules and set(rules) <= set(RULES) for rules in named)


def test_the_example_logs_and_settings_are_read():
    [settings] = blocks("checking.md", "toml")
    Path("pyproject.toml").write_text(settings.text)
    assert load_settings().thresholds == {"call_unanswered": 45000}
    assert load_settings().models == {"gemini-5-live": "gemini-4-live"}
    for log, rules in zip(blocks("format.md", "json"), (["abnormal-close"], []), strict=True):
        Path("log.jsonl").write_text(log.text)
        assert rules_of("log.jsonl") == rules
