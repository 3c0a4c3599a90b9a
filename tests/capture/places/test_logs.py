"""The app's logs and its OpenTelemetry trace id reach the right trace, and work as before."""

import asyncio
import logging
import sys
from traceback import walk_stack

import pytest

import tracekit
from tests.live import (
    CONFIG,
    answering,
    ask,
    findings,
    only_trace,
    recorded,
    signals,
    source_at,
    take,
    traces,
)
from tests.logs import STANDARD
from tracekit.capture.places import logs
from tracekit.replay.model import messages
from tracekit.replay.model.live_server import LiveServer

log = logging.getLogger("shop.billing")


@pytest.fixture
def loguru():
    return pytest.importorskip("loguru").logger


@pytest.fixture(params=["logging", "loguru"])
def logger(request):
    return log if request.param == "logging" else request.getfixturevalue("loguru")


async def test_each_of_several_calls_gets_its_own_lines(logger):
    async def call(name):
        async with client.aio.live.connect(model=STANDARD, config=CONFIG):
            await everyone.wait()
            logger.info("not kept")
            logger.warning(name)
            await asyncio.to_thread(logger.error, name)
            return name, tracekit.recording().path

    everyone = asyncio.Barrier(3)
    async with LiveServer(answering()) as server:
        client = tracekit.wrap(server.client(), content="full")
        paths = dict(await asyncio.gather(*map(call, "abc")))
        logger.error("outside any call")
    for name, path in paths.items():
        lines = [event for event in tracekit.load(path).events if event.name == "app_log"]
        assert [(one.parts[0].level, one.parts[0].text) for one in lines] == [
            ("warning", name),
            ("error", name),
        ]
        assert source_at(lines[0])[0] == "logger.warning(name)"


async def test_a_tools_exception_that_is_only_logged_is_named_with_no_secret(logger):
    async with recorded(answering(messages.tool_call("c1", "refund"))) as session:
        await ask(session)
        await take(session, 1)
        try:
            {}["planted-secret"]
        except KeyError:
            logger.exception("no planted-secret")
    [finding] = [one for one in findings() if one.severity != "info"]
    assert source_at(finding)[0] == '{}["planted-secret"]'
    assert "KeyError" in finding.message
    assert signals("app_log")[0].parts[0].exception_type == "KeyError"
    assert "planted" not in traces()[0].read_text()


async def test_a_task_that_outlives_its_call_adds_nothing_to_the_trace():
    async def later():
        await over.wait()
        log.error("in another call by now")

    over = asyncio.Event()
    async with recorded(answering()):
        task = asyncio.create_task(later())
    over.set()
    await task
    assert (signals("app_log"), len(traces())) == ([], 1)


async def test_logging_keeps_its_fallback_to_stderr_and_its_filters(monkeypatch, capsys):
    def redact(record):
        record.msg, record.args = "redacted", ()
        return True

    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(log, "filters", [redact])
    async with recorded(answering(), content="full"):
        log.warning("card %s", "planted")
        assert logging.root.handlers == []
    assert capsys.readouterr().err == "redacted\n"
    [line] = signals("app_log")
    assert (line.parts[0].logger, line.parts[0].text) == ("shop.billing", "redacted")


async def test_a_line_passed_between_logging_and_loguru_is_kept_once(loguru, monkeypatch):
    class ToLoguru(logging.Handler):
        def emit(self, record):
            handled_under.append(
                [frame.f_globals["__name__"] for frame, _ in walk_stack(sys._getframe(1))]
            )
            loguru.warning(record.getMessage())

    handled_under = []
    async with recorded(answering(), content="full"):
        with monkeypatch.context() as patch:
            patch.setattr(log, "handlers", [ToLoguru()])
            log.warning("one")
        sink = loguru.add(lambda line: log.warning(line.strip()), format="{message}")
        loguru.warning("two")
        loguru.remove(sink)
    assert [event.body["text"] for event in signals("app_log")] == ["one", "two"]
    # loguru's recipe for this handler takes the first frame outside `logging` for the caller.
    assert next(module for module in handled_under[0] if module != "logging") == __name__


async def test_loguru_is_followed_again_after_the_app_resets_it(loguru):
    async with LiveServer(answering()) as server:
        client = tracekit.wrap(server.client())
        with tracekit.conversation():
            for _ in range(2):
                async with client.aio.live.connect(model=STANDARD, config=CONFIG):
                    loguru.warning("kept")
                loguru.remove()
    assert [event.conn for event in signals("app_log")] == [1, 2]


async def test_a_flood_of_lines_is_cut_off(monkeypatch):
    monkeypatch.setattr(logs, "MOST_LINES", 3)
    async with recorded(answering()):
        for _ in range(10):
            log.warning("again")
    assert len(signals("app_log")) == 3


async def test_the_opentelemetry_trace_id_is_a_tag():
    tracer = pytest.importorskip("opentelemetry.sdk.trace").TracerProvider().get_tracer("app")
    with tracer.start_as_current_span("call") as span:
        async with recorded(answering()):
            pass
    trace_id = format(span.get_span_context().trace_id, "032x")
    assert only_trace().header.tags == {"otel_trace_id": trace_id}
