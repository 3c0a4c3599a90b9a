"""A process in the client's own Python that imports its libraries once, and forks for each run.

It never runs the user's own modules. Each fork does, so no state passes from one run to the next.

    python -m tracekit.replay.harness.fork_server SOCKET (FILE | -m NAME | -c CODE) ARGUMENTS...
"""

import asyncio
import gc
import os
import pickle
import socket
import ssl
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from google import genai

from tracekit.capture.recorder import writer
from tracekit.capture.recorder.options import Options
from tracekit.capture.sdk.patch import wrap
from tracekit.protocol.shape import Json
from tracekit.replay.clock import loops, virtual
from tracekit.replay.deadlines import TIMEOUT
from tracekit.replay.harness import forked, inside, stopping, variables
from tracekit.replay.harness.hosted import HostedServer
from tracekit.replay.harness.job import Job
from tracekit.replay.harness.outcome import Outcome
from tracekit.replay.harness.preparing import prepared_copy
from tracekit.replay.model import messages
from tracekit.replay.model.admission import Admission
from tracekit.replay.player.observed import Directions
from tracekit.replay.player.player import Player
from tracekit.replay.script.steps import Script, Send

_REHEARSED: tuple[Json, ...] = (
    messages.handle("1"),
    messages.tool_call("1", "tool"),
    messages.audio(80, "Done."),
    {"toolCallCancellation": {"ids": ["0"]}},
    {"goAway": {"timeLeft": "9s"}, "voiceActivity": {"voiceActivityType": "ACTIVITY_START"}},
    messages.turn_complete("IDLE") | {"usageMetadata": {"promptTokensDetails": [{}]}},
)


def main() -> None:
    control, program = socket.socket(fileno=int(sys.argv[1])), sys.argv[2:]
    control.set_inheritable(False)
    # For a program that starts itself again: without our `-m NAME SOCKET`.
    sys.orig_argv = [*sys.orig_argv[: -len(program) - 3], *program]
    options, scratch, quiet = pickle.load(control.makefile("rb"))
    if not sys.flags.safe_path and program[0] != "-m":
        sys.path[0] = "" if program[0] == "-c" else str(Path(program[0]).resolve().parent)
    os.environ.update(variables.trusting(scratch) | variables.addresses() | variables.guarding())
    inside.install()
    loops.replace_uvloop()
    _share_one_tls_context()
    _rehearse(replace(options, folder=scratch / "rehearsal"))
    gc.freeze()  # or each fork would copy every page that holds an object
    control.sendall(b".")
    while (request := socket.recv_fds(control, 1, 1))[0]:
        with socket.socket(fileno=request[1][0]) as channel:
            channel.set_inheritable(False)
            if request[0] == b"!" and (successor := prepared_copy(forked.receive(channel))):
                channel.close()
                os.waitpid(successor, 0)
                break
            if os.fork() == 0:
                control.close()
                forked.run(channel, program, quiet)
        _reap(os.WNOHANG)
    stopping.kill(stopping.below(os.getpid()))  # tracekit has ended, perhaps by force
    _reap(0)
    os._exit(0)  # freeing every object would take longer than several runs


def _reap(flags: int) -> None:
    with suppress(ChildProcessError):
        while os.waitpid(-1, flags)[0]:
            pass


def _share_one_tls_context() -> None:
    """Loading the root certificates takes longer than all the rest of a run."""
    roots, create = os.environ["SSL_CERT_FILE"], ssl.create_default_context
    folder = os.environ.get("SSL_CERT_DIR")
    shared = create(cafile=roots, capath=folder)

    def create_or_take(*args: Any, **kwargs: Any) -> ssl.SSLContext:
        usual = not args and {"capath": None} | kwargs == {"cafile": roots, "capath": folder}
        return shared if usual else create(*args, **kwargs)

    ssl.create_default_context = create_or_take


async def _call(client: genai.Client) -> None:
    config: Any = {"tools": [{"function_declarations": [{"name": "tool", "parameters": {}}]}]}
    async with client.aio.live.connect(model=messages.STANDARD, config=config) as session:
        await session.send_client_content(turns={"parts": [{"text": "Hello."}]})
        await session.send_realtime_input(text="Hello.")
        async for message in session.receive():
            if message.tool_call:
                response: Any = {"id": "1", "name": "tool", "response": {}}
                await session.send_tool_response(function_responses=response)


def _rehearse(options: Options) -> None:
    """A short call, so that what the SDK and the recorder prepare on first use is ready."""
    job = Job(Script("rehearsal", tuple(map(Send, _REHEARSED))), Directions(), options, TIMEOUT)

    async def serve(admission: Admission) -> Outcome:
        return Outcome(await Player(job.script, job.directions, admission.conversation).play())

    with virtual.running(True) as clock:
        server = HostedServer(job, clock, serve)
        client = wrap(server.admission.server.client(), job.client_options.folder)
        served = server.play()
        asyncio.run(_call(client))
        clock.finish(served)
        writer.flush(seconds=TIMEOUT)


if __name__ == "__main__":
    main()
