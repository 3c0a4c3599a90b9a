import re

import pytest

from tests.logs import FIELD, STANDARD, THINKING, Log
from tests.report.calls import bad_bridge
from tests.tui.screen import CORRECT, LARGE, NAIVE, SMALL, opened


@pytest.mark.parametrize("size", [SMALL, LARGE])
async def test_the_first_screen_shows_the_bug_and_its_fix(size):
    async with opened(NAIVE, size) as ui:
        assert "app: busy true → false" in ui.row
        assert ui.state("server") == "server IN_PROGRESS ✖ ready «"
        assert "✖ reset-on-turn-complete  The app went ready" in ui.text
        assert "Fix  Clear busy on interaction_status == IDLE" in ui.text
        assert "TOOL_RUNNING" in ui.lane("server")
        assert "ready, but the work goes on" in ui.lane("your app")
        assert "lookup_invoice call_17" in ui.lane("call")
        assert "chain ok" in ui.lines[0]
        await ui.press("e")
        assert ui.line("✖ absent").count("EXECUTING") == 1


@pytest.mark.parametrize("name", ["correct-invoice", "correct-refund"])
async def test_a_correct_app_is_never_marked_wrong(name):
    async with opened(CORRECT.with_stem(name)) as ui:
        assert "✔ clean" in ui.lines[0]
        while "No later event" not in ui.text:
            assert "✖" not in ui.text and "╱" not in ui.text
            await ui.press("right")


async def test_what_a_step_changed_is_marked_in_both_directions():
    path = Log(THINKING).user().say().call().turn("IN_PROGRESS").write()
    async with opened(path, at=4) as ui:
        await ui.press("right")
        assert ui.state("server") == "server » TOOL_RUNNING"
        assert ui.state("c1") == "c1 » ACKNOWLEDGED"
        assert ui.state("mic") == "mic paused"
        assert ui.style_of("» TOOL_RUNNING").bold
        await ui.press("right")
        assert ui.state("server") == "server TOOL_RUNNING"
        assert ui.state("status") == "status » IN_PROGRESS"
        await ui.press("left", "left", "left")
        assert ui.state("server") == "server » AWAITING_SERVER"
        assert "││ c1" not in ui.text


async def test_estimated_playback_looks_different_from_reported():
    path = Log(STANDARD).user().say(500).app("state", playback_ms=480).turn().write()
    async with opened(path, at=4) as ui:
        assert "~500 ms" in ui.state("playback") and ui.style_of("~500 ms").italic
        await ui.press("full_stop")
        assert "~" not in ui.state("playback") and ui.state("playback").endswith("» 480 ms")


async def test_the_calls_tab_has_five_stages_and_labels_an_inferred_one():
    log = Log(THINKING).user().call().app("tool_started", call_id="c1").result().say().turn("IDLE")
    async with opened(log.write(), LARGE, at=5) as ui:
        await ui.press("3")
        assert "● ACKNOWLEDGED" in ui.text and "● EXECUTING" in ui.text
        assert all(f"○ {one}" in ui.text for one in ("RESULT_RECEIVED", "INTERACTION_IDLE"))
        await ui.press("end")
        assert "success" in ui.line("● RESULT_RECEIVED") and "● INTERACTION_IDLE" in ui.text
        assert "(inferred)" in ui.line("~ CONFIRMED") and ui.style_of("~ CONFIRMED").italic


async def test_tabs_take_the_place_of_the_state_on_a_small_screen():
    async with opened(NAIVE, at=16) as ui:
        await ui.press("2")
        assert '"turnComplete": true' in ui.text and "your app│" not in ui.text
        await ui.press("J", "J")
        assert "promptTokenCount" in ui.text and '"turnComplete"' not in ui.text
        await ui.press("tab")
        assert "No call so far." in ui.text
        await ui.click("4 Measures")
        assert "first audio" in ui.text
        await ui.press("J")
        assert "~$0.0017" in ui.line("whole call")
        await ui.press("1", "J", "J", "J")
        assert "- if content.turn_complete:" in ui.text
        await ui.press("1")
        assert ui.state("server") == "server IN_PROGRESS busy"


async def test_the_lanes_mark_interruptions_reconnects_and_each_call():
    log = Log(STANDARD).mic(16000).wait(600).say(400).wait(300).interrupted()
    log.wait(900).call("c1", "lookup").call("c2", "refund").wait(900).result("c1", "lookup")
    log.wait(300).cancel("c2").wait(600).close().on(2).wait(600).setup(STANDARD).wait(900).turn()
    async with opened(log.write(), LARGE) as ui:
        assert "▅▅▅" in ui.lane("caller")
        assert "▅↯ interrupted" in ui.lane("model")
        assert "▅▅▅" in ui.lane("~caller heard")
        assert "lookup c1" in ui.lane("call 1") and "┤ ok" in ui.lane("call 1")
        assert "refund c2" in ui.lane("call 2") and "╳ cancelled" in ui.lane("call 2")
        assert "■ closed 1000" in ui.line("↻ reconnect")


async def test_a_bad_call_opens_on_why_and_the_lanes_show_what_the_caller_lived():
    async with opened(bad_bridge().write(), why=True) as ui:
        assert "outcome: completed" in ui.text and "Events" not in ui.text
        assert "1. The caller never heard 1.8 s" in ui.text and "3. 1.2 s of what" in ui.text
        assert "■ playback" in ui.line("Waited") and "automatic turns" in ui.line("Setup")
        assert "lost" in ui.lane("caller said")
        assert re.findall("lost|late|stale|cut", ui.lane("caller heard")) == [
            *("lost", "late", "stale", "cut")
        ]
        step = ui.step
        await ui.press("enter")
        assert "Events" in ui.text and "outcome:" not in ui.text and ui.step == step
        await ui.press("w")
        assert "outcome:" in ui.text
        await ui.press("right")
        assert "Events" in ui.text and ui.step > step


async def test_a_wait_has_its_owners_colour_and_a_note_is_not_clean():
    async with opened(FIELD / "goodbye-clipped.jsonl.gz", LARGE, why=True) as ui:
        assert "i 1 note" in ui.lines[0] and "clean" not in ui.lines[0]
        tool, detection = (ui.style_of(one).color for one in ("model after a tool", " turn "))
        assert tool == ui.style_of("■ model after a tool").color != detection
        assert detection == ui.style_of("■ turn detection").color


async def test_many_parallel_calls_leave_room_for_the_rest():
    log = Log(THINKING).user()
    for number in range(40):
        log.call(f"c{number}", f"tool{number}")
    async with opened(log.turn("IDLE").write()) as ui:
        assert "more calls" in ui.text and "pending-call-at-idle" in ui.text
        assert "turnComplete IDLE" in ui.row and "IDLE" in ui.state("server")


async def test_zooming_and_clicking_the_timeline():
    async with opened(NAIVE, LARGE) as ui:
        await ui.click("├ lookup_invoice")
        assert "0:00.98" in ui.lines[0]
        await ui.press("+", "+")
        assert "zoom 4×" in ui.text and "╷2.0s" not in ui.text and "call_17" in ui.lane("call")
        await ui.press("end")
        assert "closed 1000" in ui.line("zoom 4×") and "IN_PROGRESS" not in ui.lane("server")
        await ui.press("-")
        assert "zoom 2×" in ui.text
        await ui.press("0")
        assert "zoom 2×" not in ui.text and "╷2.0s" in ui.text


async def test_help_palette_themes_and_copying():
    async with opened(NAIVE, LARGE) as ui:
        await ui.press("?")
        assert "Run backward to a breakpoint" in ui.text and "Inferred or estimated" in ui.text
        await ui.press("escape", "y")
        assert "app: busy=false" in ui.app.clipboard and '"busy": false' in ui.app.clipboard
        await ui.press("Y")
        assert ui.app.clipboard.startswith("error[reset-on-turn-complete]")
        dark = ui.style_of("setupComplete").bgcolor.triplet
        await ui.press("d")
        assert sum(dark) < 100 < 700 < sum(ui.style_of("setupComplete").bgcolor.triplet)
        await ui.press("ctrl+p", *"last event")
        await ui.until(lambda: "key: End" in ui.text and "key: Home" not in ui.text)
        await ui.press("enter")
        await ui.until("step 42")
        await ui.press("q")
        assert ui.app.return_code == 0


async def test_the_light_theme_can_be_asked_for_and_any_other_works():
    async with opened(NAIVE, theme="light") as ui:
        assert sum(ui.style_of("generationComplete").bgcolor.triplet) > 700
        ui.app.theme = "nord"
        await ui.press("e")
        assert ui.step == 27
