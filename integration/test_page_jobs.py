"""A new user's jobs on the page: from a list to a call and back, listening, searching."""

import re

import pytest
from playwright.sync_api import expect

from integration.pages import NAIVE, centre, expect_step, fleet, many_causes, steps_after
from tests.logs import FIELD, STANDARD, Log
from tests.report.calls import cut_three_times, spoken


def test_each_figure_says_which_calls_it_covers(opened):
    page = opened(many_causes(), NAIVE, cut_three_times().write())
    expect(page.locator(".facts").first).to_contain_text("in the 1 that have a date")
    expect(page.locator(".figures")).to_contain_text("from the 1 of 22 calls that have a price")
    drawn = re.compile(r"4 of \d\d errors and warnings, from the 1 of 22 calls that have a date")
    expect(page.locator(".over-time .note")).to_contain_text(drawn)
    expect(page.locator(".causes header")).to_contain_text("cover only the 1 call with a date")
    expect(page.locator(".ranges:visible .note")).to_contain_text("from all 22 calls")
    page.get_by_label("Group by").select_option("By task")
    expect(page.locator(".ranges:visible .note")).to_contain_text("21 of 22 calls that have")


def test_the_top_mentions_a_note(opened):
    top = opened(FIELD / "app-drops-all-audio.jsonl.gz").locator(".verdict")
    expect(top.locator("h1")).to_contain_text("playback_ms stayed at 0")
    expect(top).not_to_contain_text("Healthy")


def test_each_cause_opens_with_its_own_headline_and_fix(opened):
    spoken().write("healthy.jsonl")
    page = opened(NAIVE, cut_three_times().call("c9", "refund").write(), "healthy.jsonl")
    causes = page.locator(".causes li")
    links = causes.locator("a").evaluate_all("all => all.map((one) => one.hash.split('&')[0])")
    assert len(set(links)) < len(links)
    for cause in causes.all():
        message, fix = (cause.locator(one).first.inner_text() for one in (".message", "p.aside"))
        cause.locator("a").click()
        for _ in range(2):
            expect(page.locator("h1:visible")).to_contain_text(message)
            expect(page.locator(".lead:visible .fix")).to_contain_text(fix.removeprefix("To fix: "))
            expect_step(page, page.locator(".lead:visible").get_attribute("data-step"))
            marks = (page.locator(f".view:visible .{one}") for one in ("moment", "playhead"))
            assert centre(next(marks))[0] == pytest.approx(centre(next(marks))[0], abs=1)
            expect(page.locator(".others:visible")).to_have_count(
                page.locator(".lead:visible .more").count()
            )
            page.reload()
        page.get_by_role("link", name="All calls").click()


def test_a_cause_that_is_an_outcome_opens_with_its_own_headline_and_the_suspects(opened):
    log = Log(STANDARD).user()
    for tool in ("lookup", "refund"):
        answer = {"id": tool, "name": tool, "response": {"error": "no"}}
        log.call(tool, tool).wait(100).client({"toolResponse": {"functionResponses": [answer]}})
    page = opened(log.reply().close().write("failed.jsonl"), spoken().write("healthy.jsonl"))
    for tool in ("lookup", "refund"):
        page.locator(".causes [data-rule=tool_failed]", has_text=tool).locator("a").click()
        expect(page.locator("h1:visible")).to_have_text(
            f"The last call of {tool} returned an error."
        )
        expect(page.locator(".suspects:visible")).to_contain_text(f"The tool {tool} returned")
        page.keyboard.press("Escape")


@pytest.mark.parametrize("way", ["link", "Escape", "Back"])
def test_coming_back_restores_the_place_and_the_focus(opened, way):
    page = opened(many_causes())
    cause = page.locator(".causes li").nth(14)
    cause.scroll_into_view_if_needed()
    y, message = page.evaluate("scrollY"), cause.locator(".message")
    headline = message.inner_text()
    message.click()
    expect(page.locator("h1:visible")).to_contain_text(headline)
    assert page.evaluate("scrollY") == 0 < y
    page.wait_for_selector(".view[data-step]:visible")
    if way == "link":
        page.get_by_role("link", name="All calls").click()
    else:
        page.go_back() if way == "Back" else page.keyboard.press(way)
    expect(cause.locator("a")).to_be_focused()
    assert page.evaluate("scrollY") == y


def test_a_line_of_the_transcript_plays_its_speech_and_the_list_stays_put(opened):
    log = Log(STANDARD)
    for number in range(10):
        log.voice(1000).voice(700, peak=0).heard(f"Question {number}").wait(300)
        log.say(300, f"Answer {number}").done().wait(300).turn()
    page = opened(log.write(), "--with-content")
    line = page.locator(".transcript li", has_text="Question 5")
    line.scroll_into_view_if_needed()
    page.evaluate("""() => document.querySelector("audio").addEventListener("play", (event) => {
        window.began = event.target.currentTime; }, { once: true })""")
    place = centre(line)
    page.mouse.click(*place)
    expect(page.locator(".transcript [aria-current]")).to_contain_text("Answer 5")
    speech = [one["t_ms"] for one in log.lines if "realtimeInput" in one.get("message", {})][5 * 17]
    assert page.evaluate("began") == pytest.approx((speech - 10) / 1000, abs=0.1)
    assert centre(line) == place


def test_a_label_on_the_timeline_selects_its_step(opened):
    page = opened(NAIVE)
    page.keyboard.press("End")
    page.mouse.click(*centre(page.locator(".plot text", has_text="reset-on-turn").first))
    expect_step(page, 17)
    page.mouse.click(*centre(page.locator(".plot text", has_text="closed 1000")))
    expect_step(page, 42)


@pytest.mark.parametrize("words", ["abnormal-close", "closed by server"])
def test_a_filter_and_a_search_find_the_rows_that_say_so(opened, words):
    page = opened(cut_three_times().write(), fragment="#step=1")
    page.keyboard.type(f"/{words}")
    expect(page.locator(".row .seq")).to_have_text(["7", "14", "21"])
    page.keyboard.press("Escape")
    page.keyboard.type(f"f{words}")
    expect(page.locator(".matches")).to_have_text("3 found")
    assert steps_after(page, "Enter", "Enter", "n", "n", "N") == [7, 14, 21, 7, 21]
    page.get_by_label("Previous match").click()
    expect(page.locator(".matches")).to_have_text("2 of 3")
    page.keyboard.type("fnowhere\n")
    expect(page.locator(".matches")).to_have_text("Not found")


def test_shortcuts_work_after_any_control_was_clicked(opened):
    page = opened(spoken().write(), "--with-content")
    audio = page.locator("audio")
    page.get_by_role("button", name="Play").click()
    expect(audio).to_have_js_property("paused", False)
    page.keyboard.press("Space")
    expect(audio).to_have_js_property("paused", True)
    for control in (".zoom-in", ".legend summary", ".transcript a >> nth=0", "#theme"):
        page.locator(control).click()
        was_paused = page.locator(".play").inner_text() == "Play"
        page.keyboard.press("Space")
        expect(audio).to_have_js_property("paused", not was_paused)
        page.keyboard.press("Space") if was_paused else None
        assert steps_after(page, "Home", "j") == [1, 2]
    page.keyboard.press("b")
    page.get_by_label("Breakpoint").select_option("kind interrupted")
    page.keyboard.press("r")
    expect(page.locator(".step .line")).to_have_text("← interrupted")


def test_the_latency_chart_is_readable_on_a_phone(opened, page):
    page.set_viewport_size({"width": 390, "height": 844})
    names = opened(many_causes()).locator(".ranges:visible b")
    expect(names).to_have_count(7)
    page.locator(".by-tag").scroll_into_view_if_needed()
    for name in names.all():
        expect(name).to_be_in_viewport(ratio=1)
        assert name.bounding_box()["height"] < 45  # two lines


def test_the_menu_and_its_figures_agree_after_leaving(opened):
    page = opened(many_causes())
    page.get_by_label("Group by").select_option("By task")
    for leave, come_back in (
        (lambda: page.goto("about:blank"), page.go_back),
        (page.locator(".causes a").first.click, page.go_back),
        (lambda: None, page.reload),
    ):
        leave(), come_back()
        expect(page.get_by_label("Group by")).to_have_value("By task")
        expect(page.locator(".ranges:visible b")).to_have_text(["task 0", "task 1"])


def test_back_retraces_the_steps_however_they_were_chosen(opened):
    page = opened(NAIVE)
    page.get_by_role("option", name="toolCall").click()
    page.keyboard.press("e")
    page.locator("path.mark.typed").click(force=True)
    page.locator(".cost a").last.click()
    for _ in range(5):
        page.keyboard.down("k")  # held: the first step, and then all the others as one
    page.keyboard.up("k")
    page.go_back()
    for seq in (41, 6, 27, 18, 17):
        page.go_back()
        expect_step(page, seq)
    page.go_forward()
    expect_step(page, 18)


def test_charts_give_their_figures_without_a_pointer(opened):
    page = opened(fleet())
    expect(page.locator(".trend").first).to_contain_text("Share over time: 100% → 0%, peak 100%")
    page.get_by_text("The figures").click()
    expect(page.locator(".over-time tbody tr")).to_have_count(12)


def test_the_lanes_and_the_keys_are_explained(opened):
    page = opened(NAIVE)
    expect(page.get_by_text("A ~ marks an estimate")).to_be_visible()
    page.get_by_text("What the lanes show").click()
    explained = ", ".join(page.locator(".legend dt:visible").all_inner_texts()).split(", ")
    assert set(page.locator(".names div").all_inner_texts()) <= set(explained)
    assert steps_after(page, "j", "k") == [18, 17]
    page.keyboard.press("?")
    expect(page.locator("dt:has(kbd:text-is('j')) + dd")).to_contain_text("Step forward")
    expect(page.locator("dt:has(kbd:text-is('k')) + dd")).to_contain_text("Step back")


def test_code_in_a_fix_is_set_as_code(opened):
    path = Log(STANDARD).user().reply().close("server", 4321).write()
    for arguments in ([path], [path, NAIVE]):
        page = opened(*arguments)
        expect(page.locator("code:visible", has_text="tracekit explain")).to_have_count(1)
        assert "`" not in page.locator("main").text_content()


def test_the_theme_outlasts_a_reload(opened):
    page = opened(NAIVE)
    page.get_by_role("button", name="Theme").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(13, 16, 22)")


def test_print_clips_nothing(opened, page):
    clipped = """() => [...document.querySelectorAll(".view:not([hidden]) *")]
        .filter((one) => one.checkVisibility() && getComputedStyle(one).overflowY === "auto")
        .filter((one) => one.scrollHeight > one.clientHeight + 1).map((one) => one.className)"""
    log = Log(STANDARD)
    for number in range(30):
        log.user().reply().call(f"c{number}", f"tool{number}")
    for arguments in ([many_causes()], [log.wait(12_000).close().write(), "--with-content"]):
        opened(*arguments).emulate_media(media="print")
        assert page.evaluate(clipped) == []
        page.emulate_media(media="screen")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    expect(page.locator("details:not([open])")).to_have_count(0)
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    expect(page.locator("details[open]")).to_have_count(0)
