"""One call's page in a real Chromium."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

from benchmarks.calls import EVENTS_PER_MINUTE, write_trace
from integration.pages import (
    HOSTILE,
    MODULES,
    NAIVE,
    TRACES,
    centre,
    expect_step,
    fleet,
    require_accessible,
    steps_after,
)
from tests.index.fleet import wait_until
from tests.logs import ROOT, STANDARD, THINKING, Log, imported
from tests.report.calls import bad_bridge, failing_tool, spoken
from tracekit.export.html import write_cases
from tracekit.report.ci import Case
from tracekit.settings import Settings


def test_the_first_screen_says_what_went_wrong(opened):
    page = opened(failing_tool().write(), "--with-content")
    expect(page.locator("h1")).to_contain_text("refund c1 was never answered")
    for shown in ("h1", ".fix", ".code mark", ".consequences", ".plot .moment", ".holds"):
        expect(page.locator(shown)).to_be_in_viewport()
    expect(page.locator(".code mark")).to_contain_text("return INVOICES[invoice_id]")
    assert abs(centre(page.locator(".moment"))[0] - centre(page.locator(".playhead"))[0]) < 1
    expect_step(page, 6)


def test_the_first_screen_has_the_outcome_the_suspects_and_the_callers_side(opened):
    page = opened(bad_bridge().write(), "--with-content")
    for shown in (".outcome", ".suspects li >> nth=2", "path.stale >> nth=0", "path.late >> nth=0"):
        expect(page.locator(shown)).to_be_in_viewport()
    expect(page.locator(".plot path.lost")).to_have_count(2)
    expect(page.locator(".basis")).to_contain_text("what the caller heard:")
    colours = {}
    for owner in ("playback", "detection", "model"):
        strokes = page.locator(f"path.wait.{owner}").evaluate_all(
            "all => all.map((one) => getComputedStyle(one).stroke)"
        )
        assert len(strokes) == 2  # on the timeline, and in its key
        [colours[owner]] = set(strokes)
    assert len(set(colours.values())) == 3


def test_a_finding_leads_to_its_step_and_the_fragment_survives_a_reload(opened):
    page = opened(NAIVE)
    page.locator("[data-rule=pending-call-at-idle] a").click()
    expect_step(page, 41)
    expect(page.locator("[aria-selected=true]")).to_contain_text("turnComplete IDLE")
    expect(page.locator(".step .line")).to_be_in_viewport()
    page.keyboard.press("Shift+C")
    assert page.url.endswith("#step=18")
    page.reload()
    expect_step(page, 18)
    expect(page.locator(".body")).to_contain_text('"name": "lookup_invoice"')
    expect_step(opened(NAIVE, fragment="#step=banana&call=9"), 17)


def test_clicking_anything_selects_its_step(opened):
    page = opened(NAIVE)
    page.mouse.move(*centre(page.locator("path.span.call")))
    expect(page.locator(".tip")).to_have_text("lookup_invoice call_170:00.98 to 0:03.13, 2.15 s")
    page.mouse.click(*centre(page.locator("path.span.call")))
    expect_step(page, 18)
    page.mouse.click(*centre(page.locator("path.mark.typed")))
    expect_step(page, 6)
    page.get_by_role("option", name="setupComplete").click()
    expect_step(page, 3)
    page.locator(".calls td", has_text="LOST").click()
    expect_step(page, 18)
    page.locator(".cost a").last.click()
    expect_step(page, 41)
    page.locator(".latency a", has_text="first audio").click()
    expect_step(page, 6)


def test_zoom_and_pan(opened):
    page = opened(NAIVE)
    plot, ticks = page.locator(".plot"), page.locator(".ruler text")
    expect(ticks.last).to_have_text("0:03.0")
    page.get_by_label("Zoom in").click()
    page.keyboard.press("+")
    expect(plot).to_have_attribute("data-zoom", "4.00")
    first, (x, y) = ticks.first.text_content(), centre(plot)
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x - 400, y, steps=3)
    page.mouse.up()
    assert ticks.first.text_content() > first
    expect_step(page, 17)
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    expect(plot).to_have_attribute("data-zoom", "5.66")
    page.keyboard.press("End")
    expect(plot).to_contain_text("closed 1000")
    page.keyboard.press("0")
    expect(plot).to_have_attribute("data-zoom", "1.00")


def test_the_keys_of_the_debugger_work(opened):
    page = opened(NAIVE)
    assert steps_after(page, "ArrowRight", "ArrowLeft", "k", "j") == [18, 17, 16, 17]
    assert steps_after(page, *"eeeeEE") == [27, 41, 42, 42, 41, 27]
    assert steps_after(page, "Home", *"tttTc", "End") == [1, 6, 16, 26, 16, 18, 42]
    assert steps_after(page, *"g0.98s", "Enter")[-1] == 18
    assert steps_after(page, *"g7", "Enter", "ArrowDown", ",")[-3:] == [7, 14, 13]
    page.keyboard.press("Enter")
    expect(page.locator("[aria-selected=true]")).to_contain_text("audio 80 ms")
    assert steps_after(page, *"fprompttoken", "Enter", *"nnnN")[-5:] == [16, 26, 41, 16, 41]
    page.get_by_label("Breakpoint").select_option("field server")
    assert steps_after(page, "Home", *"rrrR") == [1, 6, 7, 18, 7]
    page.locator(".list").press("Space")
    expect_step(page, 18)
    expect(page.locator(".play")).to_have_text("Play")
    page.keyboard.press("d")
    expect(page.locator("body")).to_have_css("background-color", "rgb(13, 16, 22)")
    page.keyboard.press("?")
    expect(page.get_by_role("dialog")).to_contain_text("Next and previous finding")


def test_the_filter_includes_and_excludes(opened):
    page = opened(NAIVE)
    page.keyboard.type("/TURNCOMPLETE|toolcall -idle")
    expect(page.locator(".row .seq")).to_have_text(["16", "18", "26"])
    expect(page.locator(".count")).to_have_text("3 of 42")
    assert steps_after(page, "Enter", "ArrowLeft", *"jjj") == [17, 16, 18, 26, 26]
    page.keyboard.press("Escape")
    expect(page.locator(".count")).to_have_text("42 of 42")


def test_the_audio_plays_and_seeks_with_the_playhead(opened):
    page = opened(imported(spoken().write(), content="full"), "--with-content")
    audio = page.locator("audio")
    expect(audio).to_have_js_property("readyState", 4)
    assert audio.evaluate("audio => audio.duration") == pytest.approx(6.07, abs=0.02)
    playhead = page.locator(".playhead")
    before = centre(playhead)[0]
    page.keyboard.press("Space")
    wait_until(lambda: centre(playhead)[0] > before + 5)
    expect(page.locator(".transcript [aria-current]")).to_be_visible()
    page.keyboard.press("Space")
    expect(audio).to_have_js_property("paused", True)
    assert centre(playhead)[0] > before
    page.keyboard.type("g2.44s\n")
    expect(page.locator(".step .line")).to_have_text("← interrupted")
    expect(audio).to_have_js_property("currentTime", 2.43)
    expect(page.locator(".transcript [aria-current] .flaw")).to_have_text("cut off")
    expect(page.locator(".basis")).to_contain_text("an estimate")
    expect(page.locator(".plot path.cut")).to_be_visible()


def test_the_browser_decodes_the_samples_that_were_recorded(opened):
    page = opened(Log(STANDARD).mic(32000, peak=8000).write(), "--with-content")
    peaks = page.evaluate(
        """async () => {
            const text = atob(document.querySelector("[data-name=audio]").textContent);
            const zipped = new Response(Uint8Array.from(text, (one) => one.charCodeAt(0))).body;
            const file = new Response(zipped.pipeThrough(new DecompressionStream("gzip")));
            const context = new OfflineAudioContext(2, 1, 16000);
            const sound = await context.decodeAudioData(await file.arrayBuffer());
            const sides = [0, 1].map((side) => sound.getChannelData(side));
            return sides.flatMap((side) => [Math.min(...side), Math.max(...side)]);
        }"""
    )
    assert [peak * 32768 for peak in peaks] == pytest.approx([-8000, 8000, 0, 0], abs=260)


@pytest.mark.parametrize("path", sorted(TRACES.glob("*.jsonl")), ids=lambda path: path.stem)
def test_findings_and_states_equal_those_of_check_and_show(cli, opened, path):
    page = opened(path, fragment="#step=1")
    shown = page.locator(".finding").evaluate_all(
        """all => all.map(({dataset: {rule, seq, severity}}, at) =>
            [rule, Number(seq), severity, all[at].querySelector(".message").textContent])"""
    )
    checked = json.loads(cli("check", path, "--format", "json").stdout)["findings"]
    fields = ("rule", "seq", "severity", "message")
    wanted = sorted([one[name] for name in fields] for one in checked)
    for (*found, message), (*same, said) in zip(sorted(shown), wanted, strict=True):
        assert found == same and message.startswith(said.replace("`", ""))
    for event in json.loads(cli("show", path, "--format", "json").stdout)["events"]:
        seq, rows = page.evaluate(
            """() => [document.querySelector(".call").dataset.step,
                [...document.querySelectorAll(".state tbody tr")].map((row) =>
                    [...row.cells].map((cell) => cell.firstChild.textContent || "-"))]"""
        )
        assert int(seq) == event["seq"]
        table = cli("show", path, "--at", seq).stdout.partition("\nState ")[2].split("\n\n")[0]
        lines = table.replace(" (wrong)", "").splitlines()[1:]
        assert rows == [re.split(" {2,}", line) for line in lines]
        page.keyboard.press(".")


def test_text_from_a_trace_stays_text(opened):
    log = Log(THINKING).user(HOSTILE).wait(900).call("c1", HOSTILE).wait(4000).turn("IDLE")
    page = opened(log.write(), "--with-content", fragment="#step=4")
    for place in ("h1", ".names", ".plot", ".rows", ".step .line", ".state", ".body", ".calls"):
        expect(page.locator(place)).to_contain_text(HOSTILE)
    expect(page.locator("img")).to_have_count(0)


def test_odd_traces_open(cli, opened, page):
    untimed = Log(THINKING).user().say().say().call().turn("IDLE")
    untimed.lines = [line | {"t_ms": None} for line in untimed.lines]
    opened(untimed.write(), "--with-content").mouse.click(*centre(page.locator("path.span.call")))
    expect_step(page, 6)
    Path("torn.jsonl").write_bytes(NAIVE.read_bytes()[:-900])
    expect(opened("torn.jsonl").locator(".damaged")).to_contain_text("torn")
    Path("bare.jsonl").write_bytes(NAIVE.read_bytes().splitlines(True)[0])
    expect(opened("bare.jsonl").locator(".rows")).to_contain_text("no footer")


def test_a_ten_minute_call_is_under_a_megabyte_and_keeps_few_elements(opened):
    page = opened(write_trace(Path("long.jsonl"), 10 * EVENTS_PER_MINUTE))
    assert Path("call.html").stat().st_size < 1_000_000
    assert steps_after(page, "End") == [10 * EVENTS_PER_MINUTE]
    expect(page.locator("[aria-selected=true]")).to_be_attached()
    assert page.locator(".row").count() < 50 and page.locator(".plot *").count() < 200


def test_a_cause_opens_its_example_and_back_returns_to_the_list(opened):
    page = opened(fleet())
    page.get_by_label("Group by").select_option("By release")
    expect(page.locator(".ranges:visible b")).to_have_text(["1.0", "1.1"])
    page.locator(".causes [data-rule=call-unanswered] a").click()
    expect_step(page, 6)
    assert steps_after(page, "j") == [7] and page.url.endswith("#call=1&cause=1&step=7")
    page.reload()
    expect_step(page, 7)
    page.keyboard.press("Escape")
    expect(page.locator("h1:visible")).to_contain_text("3 of 12 calls had a fault")


@pytest.mark.parametrize(
    ("scheme", "width"), [("light", 1280), ("dark", 1280), ("light", 360), ("dark", 390)]
)
def test_there_is_no_serious_accessibility_violation_and_nothing_overflows(
    opened, page, scheme, width
):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 2400})
    with_content = [
        log.write(f"{n}.jsonl") for n, log in enumerate((failing_tool(), spoken(), bad_bridge()))
    ]
    for arguments in ([NAIVE], *([path, "--with-content"] for path in with_content), [fleet()]):
        opened(*arguments)
        require_accessible(page)
    cases = [Case("burst", "pass"), Case("slow", "failure", "Late.", "", [NAIVE], "tracekit test")]
    write_cases(Path("call.html"), "tracekit test", cases, Settings())
    page.reload()


@pytest.mark.parametrize("command", ["tsc -p script", "biome ci --error-on-warnings ."])
def test_the_script_is_typed_and_linted(command):
    program, *arguments = command.split()
    folder = ROOT / "tracekit" / "export" / "html"
    result = subprocess.run(
        [MODULES / ".bin" / program, *arguments], cwd=folder, capture_output=True
    )
    assert result.returncode == 0, (result.stdout + result.stderr).decode()
