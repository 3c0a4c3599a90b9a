import os
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.logs import THINKING, imported
from tracekit.trace import keys

service = pytest.importorskip("opentelemetry.proto.collector.trace.v1.trace_service_pb2")


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        for resource in service.ExportTraceServiceRequest.FromString(body).resource_spans:
            self.server.services.add(values(resource.resource)["service.name"])
            self.server.spans += (span for scope in resource.scope_spans for span in scope.spans)
        self.send_response(200 if self.path == "/v1/traces" else 404)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


def values(holder):
    return {one.key: getattr(one.value, one.value.WhichOneof("value")) for one in holder.attributes}


@pytest.fixture
def collector(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.spans, server.services = [], set()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_receiver_decodes_genai_spans(cli, collector, overlapping):
    from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

    imported(overlapping.write(), content="full")
    assert cli("export", "otlp", "--endpoint", collector.url).exit_code == 0
    root, interaction, *_, first, second = collector.spans
    assert [root.name, interaction.name, first.name] == [
        "invoke_agent",
        f"generate_content {THINKING}",
        "execute_tool lookup",
    ]
    assert (collector.services, len({span.trace_id for span in collector.spans})) == (
        {"tracekit"},
        1,
    )
    assert (interaction.parent_span_id, first.parent_span_id) == (root.span_id, interaction.span_id)
    began = datetime(2027, 1, 5, 23, 59, 59, tzinfo=UTC)
    assert root.start_time_unix_nano == int(began.timestamp()) * 10**9
    assert first.start_time_unix_nano - root.start_time_unix_nano == 340 * 10**6
    assert first.end_time_unix_nano - first.start_time_unix_nano == 500 * 10**6
    assert values(root)["tracekit.tag.task"] == "refund"
    assert [values(one)["tracekit.rule"] for one in root.events] == ["pending-call-at-idle"]
    assert values(interaction)["tracekit.first_audio_ms"] == 300
    tokens = [
        sum(values(span).get(f"gen_ai.usage.{side}_tokens", 0) for span in collector.spans)
        for side in ("input", "output")
    ]
    assert tokens == [70, 30]
    assert (values(first)["gen_ai.tool.call.id"], first.status.code) == ("c1", 0)
    assert (values(second)["error.type"], second.status.code) == ("tool_error", 2)
    used = {name for span in collector.spans for name in values(span) if name.startswith("gen_ai")}
    assert used <= {name for name in vars(gen_ai_attributes).values() if isinstance(name, str)}
    assert "Quokka" not in str(collector.spans)


def test_a_fallback_links_to_its_parent(cli, collector, overlapping, monkeypatch):
    overlapping.write("traces/b.jsonl")
    overlapping.lines[0] |= {"trace_id": "t0", "parent": None}
    overlapping.write("traces/a.jsonl")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
    assert cli("export", "otlp").exit_code == 0
    parent, child = (span for span in collector.spans if not span.parent_span_id)
    assert [(one.trace_id, one.span_id) for one in child.links] == [
        (parent.trace_id, parent.span_id)
    ]


def test_content_is_sent_only_when_asked_for(cli, collector, overlapping, seal_to):
    sealed = imported(overlapping.write(), seal_to=seal_to)

    def sends_content(*args):
        collector.spans.clear()
        assert cli("export", "otlp", "--endpoint", collector.url, *args).exit_code == 0
        return "Quokka" in str(collector.spans)

    assert not sends_content(sealed, "--with-content")
    assert sends_content(sealed, "--key", keys.key_path("seal"))
    assert sends_content(overlapping.write(), "--with-content")


def test_a_refusal_is_one_line(cli, collector, overlapping):
    result = cli("export", "otlp", overlapping.write(), "--endpoint", f"{collector.url}/wrong")
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert "404" in result.stderr
