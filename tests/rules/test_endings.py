"""Closes that are held up, and processes that end in mid-call."""

import asyncio

import tracekit
from tests.live import CONFIG, arrived, findings, source_at, take
from tests.logs import STANDARD, Log, rules_of
from tracekit.replay.model import messages
from tracekit.replay.model.live_server import LiveServer


def leaves(close_ms):
    """With a newer handle unread."""
    log = Log(STANDARD, sessionResumption={}).handle("old")
    log.app("read_late", waited_ms=250).handle("new").close()
    return log.wait(close_ms).app("left_unread", frames=17, close_ms=close_ms)


def resumes(log):
    return log.on(2).setup(STANDARD, sessionResumption={"handle": "old"})


def closes_slowly(log):
    return log.close().wait(10_000).app("left_unread", frames=17, close_ms=10_000)


# Rows of `test_variations`.
ENDINGS = {
    "a reconnection waits for a slow close": (resumes(leaves(10_000)), "warning slow-close"),
    "a close is held up only briefly": (resumes(leaves(300)), None),
    "nothing waits for a slow close": (leaves(10_000), None),
    "the next connection did not wait for a slow close": (
        closes_slowly(Log(STANDARD).on(2).setup(STANDARD).on(1)),
        None,
    ),
    "SIGTERM in mid-call": (
        Log(STANDARD).user().say().app("process_ended", by="sigterm"),
        "warning call-cut-off",
    ),
    "a server that is stopped closes the caller's socket, and then the model's": (
        Log(STANDARD).close().line("caller", event="caller_close", by="app", code=1012, ago_ms=20),
        "warning call-cut-off",
    ),
    "a server that is stopped closes a socket whose call is over": (
        Log(STANDARD).close().line("caller", event="caller_close", by="app", code=1012),
        None,
    ),
    "SIGTERM after the call": (Log(STANDARD).close().app("process_ended", by="sigterm"), None),
}


async def leave_early(burst, pause=0, **socket_options):
    """Reads one handle, leaves a second unread, and resumes with the first."""

    async def script(peer):
        await peer.accept()
        if peer.number == 1:
            await peer.send(messages.handle("old"), messages.handle("new"), *[{}] * burst)

    async with LiveServer(script) as server:
        client = tracekit.wrap(server.client())
        client._api_client._websocket_ssl_ctx.update(close_timeout=0.3, **socket_options)
        for handle in None, "old":
            config = CONFIG | {"session_resumption": {"handle": handle}}
            async with client.aio.live.connect(model=STANDARD, config=config) as session:
                if handle is None:
                    await take(session, 1)
                    await arrived(session, min(burst + 1, 17))
                    buffer = tracekit.recording()._buffer
                    buffer.started -= pause
                    asyncio.get_running_loop().call_later(0.2, skip, buffer, 10)


def skip(buffer, seconds):
    if buffer.connections == 1:  # the close is still going on
        buffer.started -= seconds


async def test_a_real_close_behind_unread_frames_is_named_and_no_handle_is_said_to_be_read():
    await leave_early(burst=40)
    [finding] = findings()
    assert finding.rule == "slow-close"
    assert source_at(finding)[0].startswith("async with client.aio.live.connect")


async def test_the_remedy_for_a_slow_close_works():
    await leave_early(burst=40, max_queue=10_000)
    assert rules_of("traces") == []


async def test_a_handle_that_lay_unread_for_long_is_not_one_that_the_client_had_read():
    await leave_early(burst=0, pause=5)
    assert rules_of("traces") == []
