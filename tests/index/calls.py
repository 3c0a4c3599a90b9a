"""Short synthetic calls, healthy or with one fault, written as a recorder writes them."""

import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tests.logs import STANDARD, Log
from tracekit.protocol.event import Entry
from tracekit.protocol.places import Place
from tracekit.trace import conversation
from tracekit.trace.folder import file_name
from tracekit.trace.format.encoder import Encoder, Privacy
from tracekit.trace.header import Header, Predecessor
from tracekit.trace.keys import Keys

START = datetime(2026, 3, 1, tzinfo=UTC)


def healthy(tool="lookup", args=None, model=STANDARD, wait=100):
    log = Log(model).user().call(name=tool, args=args).wait(wait).result(name=tool)
    return log.wait(300).say().turn().close()


def raises(line=88, tool="refund", function="refund"):
    """The tool's task fails, so its call is never answered and the caller hears nothing."""
    log = Log(STANDARD).user().call(name=tool)
    at = [Place("agent/billing.py", line, function)]
    log.app("task_failed", call_id="c1", tool_name=tool, exception_type="KeyError", at=at)
    return log.wait(40_000).close()


def dropped(reason="Internal error encountered."):
    return Log(STANDARD).user().wait(300).say().turn().close("server", 1011, reason)


def tool_fails(tool="refund"):
    log = Log(STANDARD).user().call(name=tool).wait(100).result(name=tool, ok=False)
    return log.wait(300).say().turn().close()


def billed(log, tokens=1000):
    details = [{"modality": "AUDIO", "tokenCount": tokens}]
    return log.server({"usageMetadata": {"promptTokensDetails": details}})


def answers_twice():
    return Log(STANDARD).user().call().result().result().wait(300).say().turn().close()


def write_call(log, number, folder="traces", hours=0, tags=None, **how):
    """`how` may have `finished=False`, `part2` (the step where a later file takes over), `keys`,
    and the fields of `Privacy`."""
    finished, part2 = how.pop("finished", True), how.pop("part2", None)
    keys = how.pop("keys", None) or Keys.load()
    started_at = (START + timedelta(hours=hours)).isoformat(timespec="milliseconds")
    header = Header(f"{number:08x}" * 2, "tap", tags=tags or {}, started_at=started_at)
    encoder = Encoder(header, Privacy(**how), keys)
    first = path = Path(folder, file_name(header))
    path.parent.mkdir(parents=True, exist_ok=True)
    text, t_ms = encoder.header(), 0
    for seq, line in enumerate(log.lines, 1):
        if seq == part2:
            path.write_bytes(text := text + encoder.footer(seq, t_ms))
            link = text[-35:-3].decode()
            encoder.start_file(
                f"{header.trace_id}.part2", Predecessor(header.trace_id, seq - 1, link)
            )
            path = path.with_name(conversation.part_name(conversation.name_of(path.name), 2))
            text = encoder.header()
        body = dict(line)
        t_ms, conn, side = (body.pop(name) for name in ("t_ms", "conn", "dir"))
        name, at = body.pop("event", None), tuple(body.pop("at", ()))
        text += encoder.line(seq, Entry(t_ms, conn, side, name, body.get("message", body), at=at))
    path.write_bytes(text + (encoder.footer(seq + 1, t_ms) if finished else encoder.flush()))
    return first


def write_releases(folder, calls, seed=0, new_fault=True):
    """Two releases over a week. Both have two faults, and the second a third. The line of the one
    in the app's code has moved between them, and each close has its own request id."""
    dice, keys = random.Random(seed), Keys.load()
    for number in range(calls):
        second, draw = number >= calls // 2, dice.random()
        if draw < 0.04:
            log = raises(line=88 + 3 * second)
        elif draw < 0.07:
            log = dropped(f"Internal error encountered. Request {dice.getrandbits(32):08x}0")
        elif draw < 0.09 and second and new_fault:
            log = answers_twice()
        else:
            log = healthy(wait=dice.randint(50, 900))
        tags = {"release": "1.10" if second else "1.9", "synthetic": "true"}
        write_call(log, number, folder, 168 * number / calls, tags, keys=keys)
