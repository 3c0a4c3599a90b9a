"""The page, the debugger and `why` say the same of a call."""

import json
import re
import shutil
from html import unescape

import pytest

from tests.export.html.page import Page
from tests.logs import FIELD, SAMPLES
from tests.report.calls import bad_bridge
from tests.tui.screen import opened
from tracekit.lifecycle.outcome import Outcome
from tracekit.text import duration

_FIELD = ("app-drops-all-audio", "heard-but-never-answered", "proactivity-on-v1beta")
PATHS = [*sorted(SAMPLES.rglob("traces/*.jsonl")), *(FIELD / f"{one}.jsonl.gz" for one in _FIELD)]


def words(text):
    return " ".join(text.replace("`", "").split())


async def require_agreement(cli, path):
    """It is copied first, or `why` would add what differs from a healthy call beside it."""
    alone = shutil.copy(path, path.name)
    why = json.loads(cli("why", alone, "--format", "json").stdout)
    suspects = [words(one["message"]) for one in why["suspects"]]
    waits = [duration(one["ms"]) for one in why["waits"]]

    assert cli("export", "html", alone).exit_code == 0
    page = Page()
    ranked = re.findall(r'data-rank="\d+">(.*?)</(?:h1|span)>', page.source)
    assert page.values("data-outcome") == [why["outcome"]]
    assert [words(unescape(re.sub("</?code>", "", one))) for one in ranked] == suspects
    shares = re.findall(r'"span wait (\w+)".*?([\d.]+ m?s)</a>', page.source)
    assert shares == [(one["owner"], duration(one["ms"])) for one in why["waits"]]
    assert (why["setup"] or "") in page.text

    async with opened(alone, (700, 35), why=True) as ui:
        await ui.until(lambda: ui.app.screen.scan.caught_up)
        if not suspects:
            await ui.press("w")
        panel = words(ui.text.partition("Why · ")[2])
    assert panel.startswith(f"outcome: {Outcome(why['outcome']).words} ")
    assert all(f"{rank}. {one}" in panel for rank, one in enumerate(suspects, 1))
    assert f" {len(suspects) + 1}. " not in panel
    assert re.findall(r"■ [^■│]*? ([\d.]+ m?s)\b", panel) == waits
    assert (why["setup"] or "") in panel


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.name.partition(".")[0])
async def test_they_give_the_same_outcome_waits_and_suspects(cli, path):
    await require_agreement(cli, path)


async def test_they_agree_on_a_call_with_both_legs(cli, tmp_path_factory):
    await require_agreement(cli, bad_bridge().write(tmp_path_factory.mktemp("log") / "b.jsonl"))
