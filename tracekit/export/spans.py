"""Spans with the OpenTelemetry GenAI names.

    invoke_agent                the trace, with its findings as events
      generate_content MODEL    each interaction, with its tokens and measures
        execute_tool NAME       each call

What the conventions have no name for is under `tracekit.`.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from datetime import datetime
from typing import Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, SpanKind, Status, StatusCode, TraceFlags

from tracekit._version import __version__
from tracekit.errors import TracekitError
from tracekit.lifecycle.calls import Call
from tracekit.report.scan import Scan
from tracekit.report.tracks import Span
from tracekit.rules.engine.rule import Severity

_SCOPE = InstrumentationScope("tracekit", __version__)
_PROVIDER = {"gen_ai.provider.name": "gcp.gen_ai"}  # a trace does not say which of Google's APIs
_ROOT = "trace"


class Spans:
    def __init__(self, scan: Scan, resource: Resource, with_content: bool) -> None:
        self._scan, self._timeline = scan, scan.timeline
        self._resource, self._with_content = resource, with_content
        self._trace_id = scan.source.header.trace_id
        self._zero_ns = _zero_ns(scan)

    def all(self) -> Iterator[ReadableSpan]:
        yield self._conversation()
        yield from self._interactions()
        yield from map(self._call, self._scan.analysis.state.calls)

    def _conversation(self) -> ReadableSpan:
        timeline, parent = self._timeline, self._scan.source.header.parent
        summary, findings = self._scan.analysis.summary(), self._scan.findings
        whole = Span(timeline.start_ms, timeline.end_ms)
        attributes = {
            **_PROVIDER,
            "gen_ai.request.model": summary.model,
            "tracekit.cost_usd": summary.cost_usd,
            **{f"tracekit.tag.{name}": value for name, value in summary.tags.items()},
        }
        events = [
            Event(
                "tracekit.finding",
                _ours(rule=one.rule, severity=one.severity.value, seq=one.seq, message=one.message),
                self._ns(timeline.time_of(one.seq)),
            )
            for one in findings
        ]
        error = next((one.rule for one in findings if one.severity is Severity.ERROR), None)
        return self._span(
            *(_ROOT, None, "invoke_agent", None, whole, attributes, error),
            events=events,
            links=[Link(_context(parent, _ROOT))] if parent else [],
        )

    def _interactions(self) -> Iterator[ReadableSpan]:
        tokens: defaultdict[int, Counter[str]] = defaultdict(Counter)
        for charge in self._scan.analysis.meter.charges:
            tokens[charge.interaction][f"gen_ai.usage.{charge.direction}put_tokens"] += (
                charge.tokens
            )
        for one in self._scan.measures:
            attributes = {
                **_PROVIDER,
                "gen_ai.request.model": one.model,
                **tokens[one.interaction],
                **_ours(**asdict(one) | {"model": None}),
            }
            name, span = (
                f"interaction {one.interaction}",
                self._timeline.interactions[one.interaction],
            )
            yield self._span(
                name, _ROOT, "generate_content", one.model, span, attributes, kind=SpanKind.CLIENT
            )

    def _call(self, call: Call) -> ReadableSpan:
        attributes = {
            "gen_ai.tool.name": call.name,
            "gen_ai.tool.type": "function",
            "gen_ai.tool.call.id": call.id,
            "gen_ai.tool.call.arguments": call.args if self._with_content else None,
            **_ours(
                seq=call.issued.seq,
                stage=call.stage.value,
                outcome=call.outcome,
                confirmation_inferred=call.confirmation_inferred,
                side_effect=call.effect.value,
            ),
        }
        faults = {
            "timeout": call.timed_out,
            "lost": call.lost,
            "tool_error": call.outcome == "failure",
        }
        error = next((name for name, happened in faults.items() if happened), None)
        known = call.interaction in self._timeline.interactions
        parent = f"interaction {call.interaction}" if known else _ROOT
        span = self._timeline.span_of(call)
        return self._span(
            f"call {call.number}", parent, "execute_tool", call.name, span, attributes, error
        )

    def _span(
        self,
        key: str,
        parent: str | None,
        operation: str,
        subject: str | None,
        span: Span,
        attributes: Mapping[str, object],
        error: str | None = None,
        *,
        kind: SpanKind = SpanKind.INTERNAL,
        events: Sequence[Event] = (),
        links: Sequence[Link] = (),
    ) -> ReadableSpan:
        common = {"gen_ai.operation.name": operation, "gen_ai.conversation.id": self._trace_id}
        return ReadableSpan(
            name=f"{operation} {subject}" if subject else operation,
            context=_context(self._trace_id, key),
            parent=_context(self._trace_id, parent) if parent else None,
            resource=self._resource,
            attributes=_known({**common, **attributes, "error.type": error}),
            events=events,
            links=links,
            kind=kind,
            status=Status(StatusCode.ERROR if error else StatusCode.UNSET),
            start_time=self._ns(span.start_ms),
            end_time=self._ns(span.end_ms),
            instrumentation_scope=_SCOPE,
        )

    def _ns(self, t_ms: float) -> int:
        return self._zero_ns + max(0, round((t_ms - self._timeline.start_ms) * 1e6))


def _zero_ns(scan: Scan) -> int:
    """When the first event was. A log with no date is taken to end when it was last written."""
    path, timeline = scan.source.path, scan.timeline
    length_ms = timeline.end_ms - timeline.start_ms
    if started_at := scan.source.header.started_at:
        zero_ms = round(datetime.fromisoformat(started_at).timestamp() * 1000)
        if scan.source.header.source in ("tap", "proxy"):  # only their clocks start at 0
            zero_ms += round(timeline.start_ms)
    else:
        zero_ms = round(path.stat().st_mtime * 1000 - length_ms)
    if not 0 <= zero_ms <= zero_ms + length_ms < 2**63 / 1e6:
        raise TracekitError(f"{path}: its times are outside the years that OTLP can hold")
    return zero_ms * 1_000_000


def _context(trace_id: str, key: str) -> SpanContext:
    """Ids follow from the trace, so sending it again gives the same spans."""

    def number(text: str, size: int) -> int:
        return int.from_bytes(hashlib.sha256(text.encode()).digest()[:size])

    ids = number(trace_id, 16), number(f"{trace_id} {key}", 8)
    return SpanContext(*ids, is_remote=False, trace_flags=TraceFlags(TraceFlags.SAMPLED))


def _known(attributes: Mapping[str, object]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}


def _ours(**values: object) -> dict[str, Any]:
    return _known({f"tracekit.{name}": value for name, value in values.items()})
