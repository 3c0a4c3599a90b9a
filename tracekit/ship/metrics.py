"""What the shipper sees, for Prometheus. Every call is measured, whether or not it is kept."""

from typing import get_args

from tracekit.errors import TracekitError
from tracekit.lifecycle.outcome import Outcome as Ending
from tracekit.protocol.event import elapsed
from tracekit.rules.catalogue import RULES
from tracekit.rules.engine.rule import Severity
from tracekit.ship.calls import CheckedCall
from tracekit.ship.shipper import Backlog, Observer, Outcome
from tracekit.text import plain

MOST_MODELS, MOST_TOOLS = 10, 50
_SECONDS = (0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 5, 8, 12, 20, 30, 60)


class _Bounded:
    """Names come from calls, so past a number of them the rest share one label."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._known: set[str] = set()

    def __call__(self, name: str | None) -> str:
        name = plain(name or "unknown", 80)
        if len(self._known) < self._most:
            self._known.add(name)
        return name if name in self._known else "other"


class Metrics(Observer):
    def __init__(self) -> None:
        try:
            from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
        except ImportError:
            raise TracekitError(
                "--metrics-port needs prometheus-client: install tracekit with its `cloud` extra"
            ) from None
        self.registry = registry = CollectorRegistry()

        def counter(name: str, about: str, *labels: str) -> Counter:
            return Counter(f"tracekit_{name}", about, labels, registry=registry)

        def seconds(name: str, about: str, label: str) -> Histogram:
            return Histogram(
                f"tracekit_{name}", about, [label], registry=registry, buckets=_SECONDS
            )

        def gauge(name: str, about: str) -> Gauge:
            return Gauge(f"tracekit_{name}", about, registry=registry)

        self._calls = counter("calls", "Calls that ended, by their worst finding", "model", "worst")
        self._outcomes = counter("outcomes", "Calls that ended, by how", "outcome")
        self._findings = counter("findings", "Findings of each rule", "rule", "severity")
        self._gaps = counter("recorder_gaps", "Places where the recorder lost part of a call")
        self._cost = counter("cost_usd", "Estimated cost in US dollars", "model")
        self._first_audio = seconds("first_audio_seconds", "End of speech to first audio", "model")
        self._tools = seconds("tool_seconds", "A tool call to its final response", "tool")
        self._traces = counter("traces", "What became of each trace", "outcome")
        self._failures = counter("upload_failures", "Passes in which the store failed")
        self._backlog = gauge("backlog_traces", "Traces that have ended and are not uploaded")
        self._backlog_bytes = gauge("backlog_bytes", "Their size on the disk")
        self._model, self._tool = _Bounded(MOST_MODELS), _Bounded(MOST_TOOLS)
        # `increase` cannot see the first step of a series that did not start at 0.
        for rule in RULES.values():
            self._findings.labels(rule.name, rule.severity.value)
        for ending in Ending:
            self._outcomes.labels(ending.value)
        for outcome in get_args(Outcome):
            self._traces.labels(outcome)

    def serve(self, host: str, port: int) -> int:
        """Gives the port, which for 0 the system chose."""
        from prometheus_client import disable_created_metrics, start_http_server

        disable_created_metrics()  # type: ignore[no-untyped-call]
        try:
            return start_http_server(port, host, self.registry)[0].server_port
        except OSError as error:
            raise TracekitError(
                f"cannot serve metrics on {host}:{port}: {error.strerror}"
            ) from None

    def checked(self, call: CheckedCall, seen: int) -> None:
        analysis, findings = call.analysis, call.report.findings
        if not (seen or call.is_rest):
            severities = {finding.severity for finding in findings}
            worst = next(
                (s.value for s in (Severity.ERROR, Severity.WARNING) if s in severities), ""
            )
            self._calls.labels(self._model(analysis.summary().model), worst or "none").inc()
        # A call that was resumed, and then ended badly, is counted a second time.
        is_new = not (seen or call.is_rest)
        went_on = any(
            one.setup and one.closed and one.closed.seq > seen for one in analysis.state.connections
        )
        if call.outcome and (is_new or (went_on and call.outcome is not Ending.COMPLETED)):
            self._outcomes.labels(call.outcome.value).inc()
        for finding in findings:
            if finding.seq > seen:
                self._findings.labels(finding.rule, finding.severity.value).inc()
                self._gaps.inc(finding.blames == "recorder")
        for one in analysis.measures():
            if one.seq > seen and one.first_audio_ms is not None:
                self._first_audio.labels(self._model(one.model)).observe(one.first_audio_ms / 1000)
        for tool in analysis.state.calls:
            ms = elapsed(tool.issued, tool.response)
            if tool.response and tool.response.seq > seen and ms is not None:
                self._tools.labels(self._tool(tool.name)).observe(ms / 1000)
        for charge in analysis.meter.charges:
            if charge.seq > seen and charge.usd:
                self._cost.labels(self._model(charge.model)).inc(max(0, charge.usd))

    def handled(self, outcome: Outcome) -> None:
        self._traces.labels(outcome).inc()

    def passed(self, backlog: Backlog) -> None:
        self._backlog.set(backlog.waiting)
        self._backlog_bytes.set(backlog.size)
        self._failures.inc(backlog.outage is not None)
