"""What each tab says, as lines."""

import re
import textwrap
from bisect import bisect_right
from collections.abc import Iterator

from textual.content import Content

from tracekit.lifecycle.calls import Call, Effect
from tracekit.lifecycle.cost import price_note, total_usd
from tracekit.protocol.event import Event
from tracekit.protocol.places import Place
from tracekit.report import code, sections
from tracekit.report.causes import Diagnosis
from tracekit.report.diagnostics import MOST_PLACES, consequence
from tracekit.report.events import clock, event_line, pretty
from tracekit.report.state import stage
from tracekit.rules import catalogue
from tracekit.rules.engine.rule import Finding
from tracekit.text import counted, dollars, duration, plain
from tracekit.tui.model.cursor import Cursor
from tracekit.tui.themes import FAINT, GUESSED, SEVERITIES

_LONGEST_LINE = 2000
_MOST_LINES = 500
_MOST_CHARACTERS = 20_000
_MOST_CALLS = 12
_JSON_KEY = re.compile(r'\s*"(?:[^"\\]|\\.)*":')


def title(found: Finding) -> Content:
    glyph, colour = SEVERITIES[found.severity]
    name = f"{glyph} {found.rule}{' (~inferred)' * found.inferred}"
    return Content.styled(name, f"bold {colour}")


def finding(cursor: Cursor) -> Iterator[Content]:
    scan = cursor.scan
    if found := cursor.finding:
        yield from _finding(found, scan.diagnosis_of(found))
    else:
        yield Content("No findings." if scan.caught_up else "Still reading the trace.")
        for group in sections.skipped(scan.not_checked):
            yield Content()
            yield Content(f"Not checked: {group.rules}")
            yield Content.styled(group.advice, FAINT)
    for assumed in scan.assumed:
        yield Content()
        yield Content.assemble(("Assumed  ", "bold"), assumed.text)


def _finding(found: Finding, diagnosis: Diagnosis) -> Iterator[Content]:
    colour, is_cause = SEVERITIES[found.severity][1], found == diagnosis.cause
    yield Content.assemble(title(found), (f"  step {found.seq}", FAINT))
    yield Content(found.message)
    for place in found.at[:MOST_PLACES]:
        yield from _code(place)
    for event in diagnosis.evidence if is_cause else found.evidence:
        here = event.seq == found.seq
        yield Content.styled(
            f"{'>' if here else '│'}{event_line(event)}", colour if here else FAINT
        )
    for one in diagnosis.consequences if is_cause else ():
        yield Content.assemble(("So  ", "bold"), consequence(diagnosis, one))
    if not is_cause:
        cause = diagnosis.cause
        yield Content.assemble(("Caused by  ", "bold"), title(cause), f" at step {cause.seq}")
    yield Content()
    yield Content.assemble(("Fix  ", "bold $success"), found.help)
    if rule := catalogue.RULES.get(found.rule):
        for sign, example, style in (("-", rule.bad, "$error"), ("+", rule.good, "$success")):
            for line in textwrap.dedent(example).strip().split("\n"):
                yield Content.styled(f"{sign} {line}", style)


def _code(place: Place) -> Iterator[Content]:
    found = code.excerpt(place, context=1)
    key = "  o opens it" if found.file else ""
    yield Content.assemble((f"--> {code.label(place)}", "$secondary"), (key, FAINT))
    for number, text in found.lines:
        yield Content.styled(f"{number:>5} │ {text}", "bold" if number == place.line else FAINT)
    if found.changed:
        yield Content.styled(f"▲ {code.CHANGED}", "$warning")


def message(cursor: Cursor) -> Iterator[Content]:
    if (event := cursor.event) is None:
        return
    read = "" if event.read is None else f", having read up to step {event.read}"
    about = f"step {event.seq}: {event.name or event.kind} from the {event.dir}{read}"
    yield Content.styled(plain(about, 300), FAINT)
    if event.at:
        yield from _code(event.at[0])
    lines, room = pretty(event).split("\n", _MOST_LINES), _MOST_CHARACTERS
    for number, line in enumerate(lines):
        if number == _MOST_LINES or room < 0:
            yield Content.styled("… and more; y copies all of it", FAINT)
            return
        text = plain(line, _LONGEST_LINE)
        room -= len(text)
        key = _JSON_KEY.match(text)
        yield Content(text).stylize("$primary", 0, key.end()) if key else Content(text)
        if len(line) > _LONGEST_LINE:
            yield Content.styled(f"… {len(line) - _LONGEST_LINE:,} more characters", FAINT)


def calls(cursor: Cursor) -> Iterator[Content]:
    """The latest first, as they stood at the cursor."""
    state = cursor.state
    total = len(state.calls)
    if not total:
        yield Content.styled("No call so far.", FAINT)
    numbers = dict.fromkeys(
        [*reversed(state.connection.calls.open), *range(total, 0, -1)[:_MOST_CALLS]]
    )
    for number in list(numbers)[:_MOST_CALLS]:
        yield from _call(state.calls[number])
    if total > _MOST_CALLS:
        yield Content.styled(f"and {counted(total - _MOST_CALLS, 'other call')}", FAINT)


def _call(call: Call) -> Iterator[Content]:
    yield Content.assemble((plain(call.label, 200), "bold"), (f"  {stage(call)}", "$warning"))
    for name, event, outcome, inferred in sections.moments(call):
        text = f"{name:<16} {_when(event)} {plain(outcome or '')}"
        if event is None:
            yield Content.styled(f"○ {name}", FAINT)
        elif inferred:
            yield Content.styled(f"~ {text} (inferred)", GUESSED)
        else:
            yield Content.assemble(("● ", "$error" if outcome == "failure" else "$success"), text)
    if call.abandoned:
        yield Content.styled(f"╳ {call.stage:<16} {_when(call.abandoned)}", "$error")
    if call.effect is not Effect.NONE:
        yield Content(f"  side effect: {call.effect.replace('_', ' ')}")
    yield Content()


def measures(cursor: Cursor) -> Iterator[Content]:
    scan, number = cursor.scan, cursor.state.connection.turn.interaction or 1
    if not scan.caught_up:
        yield Content.styled("Still reading the trace.", FAINT)
        return
    if one := next((one for one in scan.measures if one.interaction == number), None):
        guessed = one.speech_end_source == "mic_level"
        origin = f"from {one.speech_end_source}".replace("_", " ") if one.speech_end_source else ""
        yield Content.assemble(
            (f"Interaction {number} of {len(scan.measures)}", "bold"),
            (f" {origin}{' (estimated)' * guessed}", FAINT),
        )
        for name, ms, estimated in sections.latencies(one):
            yield _figure(name, duration(ms), estimated)
    charges = scan.analysis.meter.charges
    if not (charges and cursor.event):
        yield Content.styled("No usage was reported.", FAINT)
        return
    so_far = charges[: bisect_right(charges, cursor.event.seq, key=lambda charge: charge.seq)]
    yield Content.styled("Cost", "bold")
    for name, some in (("so far", so_far), ("whole call", charges)):
        usd = total_usd(some) if some else 0.0
        yield _figure(name, "no price" if usd is None else dollars(usd), usd is not None)
    for name, count in sections.tokens(charges).items():
        yield _figure(plain(name, 40), counted(count, "token"))
    yield Content.styled(price_note(charges), FAINT)


def _figure(name: str, value: str, guessed: bool = False) -> Content:
    shown = (f"~{value}", GUESSED) if guessed else (f" {value}", "")
    return Content.assemble((f"  {name:<16}", FAINT), shown)


def _when(event: Event | None) -> str:
    if event is None:
        return ""
    return f"step {event.seq}" if event.t_ms is None else clock(event.t_ms)
