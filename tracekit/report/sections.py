"""A trace as a whole: its calls, latencies, cost and transcript, and what was skipped."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Literal, NamedTuple

from tracekit.analysis.run import Summary
from tracekit.lifecycle.calls import Call
from tracekit.lifecycle.cost import Charge, price_note, total_usd
from tracekit.lifecycle.measures import LATENCIES, Measures
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event
from tracekit.report.scan import Scan
from tracekit.rules.engine.rule import NotChecked
from tracekit.text import dollars, duration

_Speaker = Literal["caller", "model"]
_SINCE_SPEECH = ("first_audio_ms", "first_substantive_ms", "task_complete_ms")


class Table(NamedTuple):
    headings: Sequence[str]
    rows: Sequence[Sequence[object]]  # None is an empty cell
    steps: Sequence[int] = ()  # the step that each row is about
    note: str = ""


class Skipped(NamedTuple):
    """The rules that one addition to the recording would turn on."""

    rules: str
    advice: str
    traces: int


class Moment(NamedTuple):
    """One of a call's five stages."""

    name: str
    event: Event | None
    outcome: str | None = None
    inferred: bool = False


class Latency(NamedTuple):
    name: str
    ms: float
    estimated: bool


class Bar(NamedTuple):
    kind: str  # wait, tool or unanswered
    name: str
    start_ms: float
    end_ms: float
    seq: int
    estimated: bool = False


@dataclass
class Utterance:
    speaker: _Speaker
    seq: int
    text: str = ""
    cut_off: bool = False  # the caller did not hear its end


def trace_name(path: Path | str, trace_id: str) -> str:
    """Its id, unless someone has given the file a better name."""
    file = Path(path).name
    return trace_id if trace_id in file else file.partition(".")[0]


def facts(summary: Summary, content: str = "") -> list[str]:
    started = summary.started_at and f"{summary.started_at[:19].replace('T', ' ')} UTC"
    ms = summary.duration_ms
    length = f"{ms / 60_000:.1f} min" if ms and ms >= 120_000 else _ms(ms)
    found = [summary.model, started, length, content]
    found += (f"{name}={value}" for name, value in summary.tags.items())
    if summary.parent:
        found.append(f"after {summary.parent}")
    if summary.reconnects_tried:
        found.append(f"{summary.reconnects_succeeded} of {summary.reconnects_tried} reconnects")
    return list(filter(None, found))


def calls_table(calls: Iterable[Call], time: Callable[[float], str] = duration) -> Table:
    def when(event: Event | None) -> str | None:
        return event and (f"step {event.seq}" if event.t_ms is None else time(event.t_ms))

    def row(call: Call) -> tuple[object, ...]:
        told = call.confirmed and call.confirmed_outcome
        return (
            *(call.label, call.stage, when(call.issued), when(call.response or call.finished)),
            *(when(call.idle), call.outcome),
            f"{told} (inferred)" if call.confirmation_inferred else told,
            call.effect,
        )

    answers = ("model idle", "tool outcome", "caller told", "side effect")
    listed = list(calls)
    steps = [call.issued.seq for call in listed]
    return Table(("Call", "stage", "called", "result", *answers), [*map(row, listed)], steps)


def moments(call: Call) -> list[Moment]:
    return [
        Moment("ACKNOWLEDGED", call.acknowledged or call.issued),
        Moment("EXECUTING", call.started or call.interim),
        Moment("RESULT_RECEIVED", call.response or call.finished, call.outcome),
        Moment("INTERACTION_IDLE", call.idle),
        Moment("CONFIRMED", call.confirmed, call.confirmed_outcome, call.confirmation_inferred),
    ]


def latencies(measures: Measures, fields: Iterable[str] = LATENCIES) -> Iterator[Latency]:
    """Silence rests on estimated playback, and the others on when the caller stopped speaking."""
    guessed = measures.speech_end_source == "mic_level"
    for field in fields:
        if (ms := getattr(measures, field)) is not None:
            estimated = field == "longest_silence_ms" or (guessed and field in _SINCE_SPEECH)
            yield Latency(LATENCIES[field], ms, estimated)


def measures_table(measures: Sequence[Measures]) -> Table:
    """It has no rows if nothing could be measured."""
    rows = [
        (one.interaction, one.speech_end_source, *(_ms(getattr(one, name)) for name in LATENCIES))
        for one in measures
    ]
    return Table(
        ("Interaction", "timed from", *LATENCIES.values()),
        rows if any(any(row[2:]) for row in rows) else [],
        [one.seq for one in measures],
    )


def waterfall(scan: Scan) -> Iterator[tuple[Measures, list[Bar]]]:
    """For each request, what the caller waited for, counted from the end of their speech."""
    timeline, calls = scan.timeline, defaultdict(list)
    for call in scan.analysis.state.calls:
        calls[call.interaction].append(call)
    for one in scan.measures if timeline.timed else ():
        zero_ms = timeline.interactions[one.interaction].start_ms
        bars = [
            Bar("wait", latency.name, 0, latency.ms, one.seq, latency.estimated)
            for latency in latencies(one, _SINCE_SPEECH)
        ]
        for call in calls[one.interaction]:
            start_ms, end_ms = (max(0, ms - zero_ms) for ms in timeline.span_of(call))
            kind = "tool" if call.response else "unanswered"
            bars.append(Bar(kind, call.name, start_ms, end_ms, call.issued.seq))
        if bars:
            yield one, sorted(bars, key=lambda bar: bar.end_ms)


def tokens(charges: Iterable[Charge]) -> dict[str, int]:
    """By kind, such as `audio in`."""
    counts: Counter[str] = Counter()
    for charge in charges:
        counts[f"{charge.modality} {charge.direction}"] += charge.tokens
    return dict(sorted(counts.items()))


def cost_table(charges: Sequence[Charge]) -> Table:
    def row(name: object, some: Sequence[Charge]) -> tuple[object, ...]:
        usd = total_usd(some)
        prompt = sum(charge.tokens for charge in some if charge.direction == "in")
        return name, prompt, *map(tokens(some).get, kinds), None if usd is None else dollars(usd)

    kinds = list(tokens(charges))
    turns = [list(some) for _, some in groupby(charges, lambda charge: charge.turn)]
    rows = [*(row(some[0].turn, some) for some in turns), row("all", charges)] if turns else []
    steps = [some[0].seq for some in turns]
    return Table(("Turn", "prompt", *kinds, "cost"), rows, steps, price_note(charges))


def transcript(scan: Scan) -> list[Utterance]:
    """What the caller and the model said, joined from the pieces in which it came."""
    said: list[Utterance] = []
    speaking: dict[_Speaker, Utterance] = {}
    reply: Utterance | None = None  # the model's latest, which may still be playing

    def add(speaker: _Speaker, seq: int, text: str) -> Utterance:
        if speaker not in speaking:
            speaking[speaker] = Utterance(speaker, seq)
            said.append(speaking[speaker])
        speaking[speaker].text += text
        return speaking[speaker]

    for index, event in enumerate(scan.events):
        for part in event.parts:
            match part:
                case p.InputTranscript(text=text):
                    add("caller", event.seq, text)
                case p.ClientContent(text=text) | p.RealtimeText(text=text) if text:
                    said.append(Utterance("caller", event.seq, text))
                case p.OutputTranscript(text=text) | p.ModelText(text=text, thought=False):
                    reply = add("model", event.seq, text)
                case p.TurnEnd(complete=True):
                    speaking.clear()
                case p.Interrupted() | p.Close() if reply:
                    was = scan.state_after(index - 1).connection
                    if was.turn.generating or was.playback.queued_ms(event.t_ms):
                        reply.cut_off = True
                    speaking.clear()
                    reply = None
    return said


def skipped(not_checked: Iterable[NotChecked]) -> list[Skipped]:
    rules: defaultdict[str, dict[str, None]] = defaultdict(dict)
    paths: defaultdict[str, set[str]] = defaultdict(set)
    for one in not_checked:
        rules[one.advice][one.rule + " (in part)" * one.in_part] = None
        paths[one.advice].add(one.path)
    return [Skipped(", ".join(rules[advice]), advice, len(paths[advice])) for advice in rules]


def _ms(ms: float | None) -> str | None:
    return None if ms is None else duration(ms)
