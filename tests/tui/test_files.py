import json
from pathlib import Path

import pytest

from tests.logs import STANDARD, THINKING, Log, imported
from tests.tui.screen import LARGE, NAIVE, SMALL, opened
from tracekit.trace import keys
from tracekit.trace.format.sealing import public_seal_key

EVERY_VIEW = (*"1234", "right", "end", "enter", *"eEtc+r.yY", "o", "space", "space", "b", "enter")
MARKUP = "[bold red]x[/] [/nope] [@click=app.quit]y"


def written(text):
    Path("file.jsonl").write_bytes(text)
    return Path("file.jsonl")


def rewritten(log, change):
    log.lines = [changed for line in log.lines if (changed := change(line))]
    return log.write()


def call():
    return Log(THINKING).user().say().say().call().turn("IDLE")


@pytest.mark.parametrize(
    ("make", "shown"),
    [
        (lambda: rewritten(call(), lambda line: line | {"t_ms": None}), " steps "),
        (lambda: rewritten(call(), lambda line: line["dir"] == "server" and line), "Events 5/5"),
        (lambda: rewritten(call(), lambda line: line["dir"] == "client" and line), "Events 2/2"),
        (lambda: written(NAIVE.read_bytes()[:-900]), "torn"),
        (lambda: written(NAIVE.read_bytes().replace(b"call_17", b"call_99", 1)), "damaged at"),
        (lambda: written(NAIVE.read_bytes().splitlines(True)[0]), "no footer"),
    ],
    ids=["untimed", "server", "client", "torn", "damaged", "header"],
)
async def test_odd_traces_open_and_every_view_works(make, shown):
    async with opened(make()) as ui:
        assert shown in ui.text
        for key in (*EVERY_VIEW, "escape"):
            await ui.press(key)
            assert len(ui.lines) == SMALL[1]
        await ui.pilot.click(offset=(40, 2))
        await ui.settle()
        assert "Events" in ui.text


async def test_text_from_a_trace_stays_text():
    log = Log(THINKING).user(MARKUP).user("\x1b[2J\x1b]0;x\x07\u202e").user("你好，世界")
    log.user("আমার চালান").user("x" * 1_000_000).call("[/]", "[b]工具\x1b").turn("IDLE")
    log.lines.insert(0, {"event": "header", "tags": {"[i]": "[/]\x1b[0m"}})
    async with opened(log.write("[red].jsonl"), LARGE, at=3) as ui:
        assert MARKUP in ui.row and ui.text.count(MARKUP) == 2
        assert "[red]" in ui.lines[0] and r"[i]=[/]\x1b[0m" in ui.lines[0]
        assert r"\x1b[2J\x1b]0;x\x07\u202e" in ui.text
        assert "你好，世界" in ui.text and "আমার চালান" in ui.text
        await ui.press("right", "y")
        assert "\u202e" not in ui.app.clipboard and "\x1b" not in ui.app.clipboard
        await ui.press("right", "right", "right", "y")
        await ui.press("J", "J")
        assert "more characters" in ui.text and "x" * 1_000_000 in ui.app.clipboard
        for key in ("e", "1", "3", "b"):
            await ui.press(key)
            assert r"[b]工具\x1b [/]" in ui.text and "\x1b" not in ui.text
        await ui.press("enter")
        await ui.enter("/", "[/]")
        assert "Events 2/9  / [/]" in ui.text


async def test_a_long_trace_shows_at_once_then_goes_to_its_finding():
    log = Log(THINKING).user()
    for _ in range(1500):
        log.mic().say()
    path = log.call().turn("IDLE").write()
    async with opened(path) as ui:
        await ui.until("▌ ✖ pending-call-at-idle  The model")
        assert ui.step == 3005 and "Events 3,005/3,005" in ui.text
    async with opened(path, at=2000) as ui:
        await ui.until("step 2,000")
        assert ui.state("server") == "server » IN_PROGRESS"
    async with opened(path, at=9999) as ui:
        await ui.until("There is no step 9999")


async def test_following_a_call_in_progress():
    lines = NAIVE.read_bytes().splitlines(True)
    path = written(b"".join(lines[:10]) + lines[10][:30])
    async with opened(path, follow=True) as ui:
        assert "● live" in ui.lines[0] and ui.step == 9
        with path.open("ab", buffering=0) as file:
            file.write(lines[10][30:] + b"".join(lines[11:19]))
            await ui.until("step 18")
            assert "toolCall" in ui.row and "reset-on-turn-complete" in ui.text
            await ui.press("left")
            file.write(b"".join(lines[19:]))
        await ui.until(lambda: "Events 42/42" in ui.text and "live" not in ui.lines[0])
        assert ui.step == 17 and "chain ok" in ui.lines[0]


async def test_a_followed_file_that_goes_away_leaves_what_was_read():
    path = written(NAIVE.read_bytes())
    async with opened(path, follow=True) as ui:
        path.unlink()
        await ui.until("No such file")
        assert "Events 42/42" in ui.text


async def test_a_sealed_trace_shows_its_text_only_with_the_key():
    private = bytes(range(32))
    Path("seal.key").write_text(keys.key_text("seal", private))
    path = imported(Log(STANDARD).user("my secret").write(), seal_to=public_seal_key(private))
    async with opened(path, at=3) as ui:
        assert "‹text, 9 chars›" in ui.row
    async with opened(path, at=3, key="seal.key") as ui:
        assert "my secret" in ui.row and "unsealed" in ui.lines[0]


async def test_it_survives_any_size_of_terminal():
    async with opened(NAIVE) as ui:
        for size in ((10, 4), (30, 12), LARGE, SMALL):
            await ui.pilot.resize_terminal(*size)
            await ui.until(lambda height=size[1]: len(ui.lines) == height)
            await ui.press("e", "E")
        assert "busy true → false" in ui.row and "✖ ready" in ui.state("server")


def newer():
    header = json.loads(NAIVE.read_bytes().splitlines()[0]) | {"version": 99}
    return [written(json.dumps(header).encode() + b"\n")]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (lambda: [NAIVE], "needs a terminal"),
        (list, "traces: no such folder"),
        (lambda: ["--dir", "."], "no traces in this folder"),
        (lambda: ["missing.jsonl"], "no such file"),
        (lambda: [written(b"")], "the file is empty"),
        (lambda: [written(b"\x89PNG\r\n")], "tracekit reads"),
        (lambda: [NAIVE, written(b"hello")], "tracekit reads"),
        (newer, "upgrade tracekit"),
        (lambda: [NAIVE, "--at", 99], "there is no step 99; it has steps 1 to 42"),
        (lambda: [NAIVE.parent, "--at", 1], "--at needs one trace"),
        (lambda: [call().write(), "--follow"], "--follow needs a trace"),
        (lambda: [NAIVE, "--reducer", "nowhere:f"], "cannot load nowhere"),
    ],
)
def test_what_cannot_be_shown_gets_one_line_and_exit_2(cli, arguments, said):
    result = cli("view", *arguments())
    assert (result.exit_code, result.stdout) == (2, "")
    assert said in result.stderr and result.stderr.count("\n") == 1
