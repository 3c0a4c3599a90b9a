"""Sends spans with the official OTLP/HTTP exporter."""

import logging
from itertools import islice

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace.export import SpanExportResult

from tracekit.export.spans import Spans
from tracekit.report.scan import Scan

_BATCH = 512


class CollectorError(Exception):
    """Unlike one bad trace, this ends the export."""


class Sender(logging.Handler):
    """`endpoint` None means the one in the OTEL_EXPORTER_OTLP variables."""

    def __init__(self, endpoint: str | None, with_content: bool) -> None:
        super().__init__(logging.WARNING)
        self._exporter = OTLPSpanExporter(endpoint)
        self._resource = Resource.create()
        if str(self._resource.attributes["service.name"]).startswith("unknown_service"):
            self._resource = Resource.create({"service.name": "tracekit"})
        self._with_content = with_content
        self._reasons: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        """The exporter tells why it failed only to its log."""
        self._reasons.append(record.getMessage())

    def send(self, scan: Scan) -> int:
        """Returns how many spans it sent."""
        spans, sent = Spans(scan, self._resource, self._with_content).all(), 0
        log = logging.getLogger("opentelemetry.exporter")
        log.addHandler(self)
        try:
            while batch := list(islice(spans, _BATCH)):
                self._reasons.clear()
                if self._exporter.export(batch) is not SpanExportResult.SUCCESS:
                    raise CollectorError(next(iter(self._reasons), "no reason given"))
                sent += len(batch)
        except OSError as error:  # older exporters raise
            raise CollectorError(error) from None
        finally:
            log.removeHandler(self)
        return sent
