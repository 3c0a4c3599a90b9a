import re

import pytest

from tests.logs import STANDARD, THINKING, Log, imported
from tests.report.calls import cut_three_times
from tests.tui.screen import LARGE, NAIVE, opened


async def steps_after(ui, *keys):
    steps = []
    for key in keys:
        await ui.press(key)
        steps.append(ui.step)
    return steps


def duplex():
    log = Log(STANDARD).user()
    for _ in range(10):
        log.mic().say(100).server({})
    return imported(log.turn().write())  # so its frames are stored as runs


async def test_stepping_and_jumping():
    async with opened(NAIVE) as ui:
        assert await steps_after(ui, "right", "left", "left", "down", "up") == [18, 17, 16, 17, 16]
        assert await steps_after(ui, *"eeeeeEE") == [17, 27, 41, 42, 42, 41, 27]
        assert await steps_after(ui, "home", *"tttT") == [1, 6, 16, 26, 16]
        assert await steps_after(ui, "c", "end", "C", "C") == [18, 42, 18, 18]
        assert "No earlier call." in ui.lines[-1]
        assert await steps_after(ui, "home", "pagedown", "pageup") == [1, 7, 1]
        for typed, step in (("33", 33), ("0.98s", 18), ("0:03.2", 42), ("soon", 42)):
            await ui.enter("g", typed)
            assert ui.step == step
        assert "Expected a step" in ui.lines[-1]


async def test_each_finding_of_one_step_is_visited():
    log = Log(THINKING).user().call().result(name="other", scheduling="SILENT").turn("IDLE")
    async with opened(log.write()) as ui:
        assert "▌ ✖ response-name-mismatch" in ui.text
        await ui.press("e")
        assert "▌ ✖ scheduling-unsupported" in ui.text and ui.step == 5


async def test_both_sides_streaming_at_once_fold_into_one_row():
    async with opened(duplex(), LARGE, at=3) as ui:
        await ui.press("right")
        assert ui.row.endswith("▸ mic 200 ms, audio 1.0 s (30 frames)") and ui.step == 33
        await ui.press("comma", "comma")
        assert "→ mic 20 ms, in mic 200 ms" in ui.row and ui.step == 31
        await ui.press("enter", "left")
        assert ui.row.endswith("┊ ← empty frame") and ui.text.count("┊ ← audio 100 ms") == 10
        await ui.press("enter")
        assert "┊" not in ui.text
        await ui.click("turnComplete  ")
        await ui.click("user turn")
        assert ui.step == 3
        await ui.click("▸ mic")
        await ui.click("▸ mic")
        assert "┊ → mic 20 ms" in ui.text


async def test_filters_include_and_exclude():
    async with opened(NAIVE, LARGE) as ui:
        assert "Events 42/42" in ui.text
        await ui.enter("/", "TURNCOMPLETE|toolcall -idle")
        assert "Events 3/42" in ui.text and "step 17 is filtered out" in ui.text
        assert "setupComplete" not in ui.text
        assert await steps_after(ui, "left", "right", "right", "right") == [16, 18, 26, 26]
        await ui.enter("/", '-"empty frame"')
        assert "Events 30/42" in ui.text
        await ui.enter("/", "zzz")
        assert "No event passes the filter." in ui.text
        await ui.press("right", "left", "end", "enter", "escape")
        assert "Events 42/42" in ui.text


@pytest.mark.parametrize("words", ["abnormal-close", "closed by server"])
async def test_a_filter_and_a_search_find_the_rows_that_say_so(words):
    async with opened(cut_three_times().write()) as ui:
        await ui.enter("f", words)
        assert re.search("Match . of 3", ui.lines[-1]) and "closed by server" in ui.row
        await ui.enter("/", words)
        assert "Events 3/" in ui.text


async def test_search_looks_inside_messages_and_goes_round():
    async with opened(NAIVE) as ui:
        await ui.enter("f", "prompttokencount")
        assert [ui.step, *await steps_after(ui, *"nnN")] == [26, 41, 16, 41]
        await ui.enter("f", "[nowhere")
        assert "No event shown has [nowhere." in ui.lines[-1]


@pytest.mark.parametrize(
    ("typed", "stops"),
    [
        ("turnComplete", [16, 26, 41]),
        ("call_17", [18, 22, 41]),
        ("reset-on", [17, 27, 27]),
        ("busy", [4, 5, 17]),
        ("server", [6, 7, 18]),
    ],
)
async def test_breakpoints_stop_a_run_forward_and_backward(typed, stops):
    async with opened(NAIVE, at=1) as ui:
        await ui.enter("b", typed)
        assert "1 breakpoint" in ui.lines[0]
        assert await steps_after(ui, *"rrr") == stops
        assert await steps_after(ui, "R") == [sorted(set(stops))[-2]]
        assert "Stopped at" in ui.lines[-1]
        await ui.press("b")
        assert "▶● " in ui.text
        await ui.press("enter", "r")
        assert "Set one with b." in ui.lines[-1]


async def test_playing_runs_to_a_breakpoint_then_to_the_end():
    async with opened(NAIVE, at=1) as ui:
        await ui.enter("b", "tool_call")
        await ui.press(">", ">", "space")
        await ui.until(lambda: ui.step == 18 and "▶" not in ui.lines[0])
        await ui.press("space")
        await ui.until(lambda: ui.step == 42 and "▶" not in ui.lines[0])


async def test_playing_shows_its_speed_and_pauses():
    async with opened(Log(STANDARD).user().wait(3_600_000).turn().write(), at=3) as ui:
        await ui.press("space")
        await ui.until(lambda: "▶ 1×" in ui.lines[0] and "0:00.03 /" not in ui.lines[0])
        await ui.press(">", ">", "<")
        assert "▶ 2×" in ui.lines[0]
        await ui.press("space")
        assert "▶" not in ui.lines[0] and ui.step == 3
