"""A trace as a whole: its calls, latencies and cost, and what was skipped."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from tracekit.analysis.run import Summary
from tracekit.lifecycle.calls import Call
from tracekit.lifecycle.cost import Charge, price_note, total_usd
from tracekit.lifecycle.measures import LATENCIES, Measures
from tracekit.protocol.event import Event
from tracekit.rules.engine.rule import NotChecked
from tracekit.text import dollars, duration

SINCE_SPEECH = ("first_audio_ms", "first_substantive_ms", "task_complete_ms")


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
            estimated = field == "longest_silence_ms" or (guessed and field in SINCE_SPEECH)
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


def skipped(not_checked: Iterable[NotChecked]) -> list[Skipped]:
    rules: defaultdict[str, dict[str, None]] = defaultdict(dict)
    paths: defaultdict[str, set[str]] = defaultdict(set)
    for one in not_checked:
        rules[one.advice][one.rule + " (in part)" * one.in_part] = None
        paths[one.advice].add(one.path)
    return [Skipped(", ".join(rules[advice]), advice, len(paths[advice])) for advice in rules]


def _ms(ms: float | None) -> str | None:
    return None if ms is None else duration(ms)
