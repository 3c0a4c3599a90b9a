"""The sections that `tracekit show` prints."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby

import click

from tracekit.analysis.run import Analysis
from tracekit.cli.output import print_table
from tracekit.lifecycle.calls import Call
from tracekit.lifecycle.cost import PRICES_DATED, Charge, total_usd
from tracekit.lifecycle.measures import LATENCIES, Measures
from tracekit.lifecycle.state import State
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event
from tracekit.report.diagnostics import event_line, place
from tracekit.rules.engine.rule import Finding
from tracekit.text import counted, dollars, duration, plain


def print_heading(analysis: Analysis) -> None:
    summary, source = analysis.summary(), analysis.source
    content = "unsealed" if source.unsealed else source.header.content or "not redacted"
    facts = [summary.trace_id, summary.model, summary.started_at, _ms(summary.duration_ms), content]
    facts += (f"{name}={value}" for name, value in summary.tags.items())
    if summary.parent:
        facts.append(f"after {summary.parent}")
    if summary.reconnects_tried:
        facts.append(f"{summary.reconnects_succeeded} of {summary.reconnects_tried} reconnects")
    click.secho(plain("  ".join(filter(None, facts))), bold=True)


def print_events(events: Iterable[Event], findings: Sequence[Finding], fold: bool) -> None:
    flagged: dict[int, str] = {}
    for finding in findings:
        flagged[finding.seq] = f"{flagged.get(finding.seq, '')}  ✖ {finding.rule}"

    def is_stream(event: Event) -> bool:
        only_audio = all(isinstance(part, p.MicAudio | p.ModelAudio) for part in event.parts)
        return fold and only_audio and event.kind != "other" and event.seq not in flagged

    _title("Events")
    for streaming, run in groupby(events, is_stream):
        if streaming:
            click.secho(_folded(run), dim=True)
        else:
            for event in run:
                flag = flagged.get(event.seq)
                click.echo(event_line(event) + (click.style(flag, "red") if flag else ""))


def _folded(run: Iterable[Event]) -> str:
    ms: Counter[str] = Counter()
    first, frames = None, 0
    for event in run:
        first, frames = first or event, frames + 1
        for part in event.parts:
            assert isinstance(part, p.MicAudio | p.ModelAudio)
            ms["mic" if event.dir == "client" else "audio"] += round(part.audio.ms)
    assert first
    if frames == 1:
        return event_line(first)
    sounds = ", ".join(f"{name} {duration(length)}" for name, length in ms.items())
    return f"{place(first)} ⋯ {sounds or 'empty'} ({frames} frames)"


def print_state(state: State, t_ms: float | None) -> None:
    now = state.connection
    playback, app = now.playback, now.app
    queued = duration(playback.queued_ms(t_ms)) + " (estimated)" * playback.estimated
    link = f"generation {now.generation}" + ", has a handle" * now.has_handle
    if now.go_away:
        link += f", goAway with its deadline at {duration(now.deadline_ms)}"
    if now.close:
        link += f", closed by the {now.close.by} ({now.close.code})"
    mic = ("streaming" if now.mic.streaming else "paused") + ", in activity" * now.mic.in_activity
    busy = None if app.busy is None else "busy" if app.busy else "ready"
    pending = None if app.pending is None else ", ".join(sorted(app.pending)) or "none"
    click.echo()
    print_table(
        ("State", "reducer", "your app"),
        [
            ("server", state.server, busy),
            ("open calls", ", ".join(call.label for call in state.open_calls) or "none", pending),
            ("playback", f"{queued}, epoch {playback.epoch}", _ms(playback.reported_ms)),
            ("mic", mic, app.mic),
            ("connection", link, None),
        ],
    )


def print_calls(state: State) -> None:
    def row(call: Call) -> tuple[object, ...]:
        told = call.confirmed and call.confirmed_outcome
        return (
            *(call.label, call.stage, _when(call.issued), _when(call.response or call.finished)),
            *(_when(call.idle), call.outcome),
            f"{told} (inferred)" if call.confirmation_inferred else told,
            call.effect,
        )

    if state.calls:
        click.echo()
        answers = ("model idle", "tool outcome", "caller told", "side effect")
        print_table(("Call", "stage", "called", "result", *answers), map(row, state.calls))


def print_measures(measures: Sequence[Measures]) -> None:
    rows = [
        (one.interaction, one.speech_end_source, *(_ms(getattr(one, name)) for name in LATENCIES))
        for one in measures
    ]
    if any(any(row[2:]) for row in rows):
        click.echo()
        print_table(("Interaction", "timed from", *LATENCIES.values()), rows)


def print_cost(charges: Sequence[Charge]) -> None:
    def row(name: object, some: Sequence[Charge]) -> tuple[object, ...]:
        tokens: Counter[str] = Counter()
        for charge in some:
            tokens[f"{charge.modality} {charge.direction}"] += charge.tokens
        usd = total_usd(some)
        return name, *map(tokens.get, kinds), None if usd is None else dollars(usd)

    if not charges:
        return
    kinds = sorted({f"{charge.modality} {charge.direction}" for charge in charges})
    turns = groupby(charges, lambda charge: charge.turn)
    click.echo()
    rows = [row(turn, list(some)) for turn, some in turns]
    print_table(("Turn", *kinds, "cost"), [*rows, row("all", charges)])
    unpriced = sum(charge.tokens for charge in charges if charge.usd is None)
    rest = f" Left out, with no price: {counted(unpriced, 'token')}." if unpriced else ""
    click.secho(f"Built-in prices are those of {PRICES_DATED}.{rest}", dim=True)


def _title(text: str) -> None:
    click.secho(f"\n{text}", bold=True)


def _ms(ms: float | None) -> str | None:
    return None if ms is None else duration(ms)


def _when(event: Event | None) -> str | None:
    return event and (_ms(event.t_ms) or f"step {event.seq}")
