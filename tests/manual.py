"""The manual's pages, and the examples in them."""

import re
from pathlib import Path
from typing import NamedTuple

from tests.logs import ROOT

PAGES = {path.name: path for path in [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]}


class Block(NamedTuple):
    language: str
    text: str
    file: str | None  # that the reader is told to save it as


class Command(NamedTuple):
    line: str
    exit_code: int


def text(page):
    return PAGES[page].read_text(encoding="utf-8")


def is_generated(page):
    return text(page).startswith("<!--")


def blocks(page, language=None):
    pattern = r"(?:Save this as\s`([^`]+)`:\n\n)?^```(\w*)\n(.*?)^```"
    found = re.findall(pattern, text(page), re.MULTILINE | re.DOTALL)
    return [
        Block(kind, body, file or None) for file, kind, body in found if language in (None, kind)
    ]


def commands(block):
    """One that is meant to fail ends in a comment such as `# exits 1`."""
    for line in filter(str.strip, block.text.replace("\\\n", " ").splitlines()):
        code = re.search(r"# exits (\d)", line)
        yield Command(line, int(code[1]) if code else 0)


def links(page):
    prose = re.sub("^```.*?^```", "", text(page), flags=re.MULTILINE | re.DOTALL)
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose)


def anchors(path: Path):
    titles = re.findall("^#+ (.*)", path.read_text(encoding="utf-8").lower(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
