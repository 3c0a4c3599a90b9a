"""What browsers do differently: playing the audio, and restoring the scroll."""

from pathlib import Path

import pytest

from integration.firefox import firefox
from integration.pages import many_causes
from tests.report.calls import spoken

ESCAPE = "\ue00c"
AUDIO = 'document.querySelector("audio")'
OPEN_CALL = 'document.querySelector(".call[data-step]:not([hidden])")'


@pytest.fixture(scope="module")
def browser_tab(tmp_path_factory):
    with firefox(tmp_path_factory.mktemp("firefox") / "profile") as tab:
        yield tab


@pytest.fixture
def tab_on(cli, browser_tab):
    def export_and_open(*arguments):
        assert cli("export", "html", *arguments).exit_code == 0
        browser_tab.open(Path("call.html"))
        return browser_tab

    yield export_and_open
    assert browser_tab.trouble == []


def test_the_sound_plays_from_a_line_of_the_transcript(tab_on):
    tab = tab_on(spoken().write(), "--with-content")
    tab.until(f"{OPEN_CALL} && {AUDIO}.readyState > 1")
    assert tab.value(f"{AUDIO}.duration") == pytest.approx(6.07, abs=0.02)
    line = 'document.querySelector(".transcript li:nth-child(2)")'
    tab.value(f"{line}.scrollIntoView()")
    tab.click(line)
    tab.until(f"{AUDIO}.currentTime > 2")
    tab.press(" ")
    tab.until(f"{AUDIO}.paused")
    # With no sound card it reports that, and goes on decoding.
    assert tab.value(f"{AUDIO}.error?.message") in (None, "OnMediaSinkAudioError")
    assert tab.value(f"{AUDIO}.played.start(0)") == pytest.approx(1.42, abs=0.05)
    assert int(tab.value(f"{OPEN_CALL}.dataset.step")) >= 6


@pytest.mark.parametrize("way", ["link", "Escape", "Back"])
def test_coming_back_restores_the_place_and_the_focus(tab_on, way):
    tab = tab_on(many_causes())
    link = 'document.querySelector(".causes li:nth-child(15) a")'
    tab.value(f'{link}.scrollIntoView({{block: "center"}})')
    y = tab.value("scrollY")
    tab.click(link)
    tab.until(OPEN_CALL)
    assert tab.value("scrollY") == 0 < y
    if way == "link":
        tab.click(f'{OPEN_CALL}.querySelector("a")')
    else:
        tab.back() if way == "Back" else tab.press(ESCAPE)
    tab.until(f"document.activeElement === {link}")
    tab.until(f"Math.abs(scrollY - {y}) < 1")
