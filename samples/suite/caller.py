"""The caller's side of a task: what is said, and when."""

import asyncio
import wave
from contextlib import suppress
from pathlib import Path
from typing import Any

import tracekit
from samples.agent.agent import Agent
from samples.agent.tools import Json

PATIENCE_SECONDS = 15


def utterances(task: Json, recordings: Path | None) -> list[str | Path]:
    if recordings is None:
        return [turn["say"] for turn in task["turns"]]
    paths = [recordings / f"{task['name']}-{n}.wav" for n, _ in enumerate(task["turns"], 1)]
    for path, turn in zip(paths, task["turns"], strict=True):
        try:
            with wave.open(str(path)) as file:
                if (file.getnchannels(), file.getsampwidth()) != (1, 2):
                    raise wave.Error("it is not 16-bit mono")
        except (OSError, EOFError, wave.Error) as error:
            why = getattr(error, "strerror", None) or str(error) or "it is not a WAV file"
            raise tracekit.TracekitError(f"{path}: {why}. It should say: {turn['say']}") from None
    return list(paths)


async def converse(agent: Agent, task: Json, lines: list[str | Path]) -> None:
    heard: int | None = None
    for turn, line in zip(task["turns"], lines, strict=True):
        # A model may finish without ever speaking or calling, so no cue is waited for past that.
        if turn.get("when") == "speaking":
            await agent.until(lambda: _answering(agent) or not agent.busy)
        elif turn.get("when") == "tool_running":
            await agent.until(lambda: agent.workers.pending or not agent.busy)
        else:
            await _hear_out(agent, heard)
        if turn.get("drop"):
            await _drop_connection(agent)
        await agent.say(line)
        heard = _heard(agent)
    await _hear_out(agent, heard)


def _heard(agent: Agent) -> int:
    return sum(len(text) for speaker, text in agent.transcript if speaker == "model")


async def _hear_out(agent: Agent, heard: int | None) -> None:
    """After a barge-in the line can go quiet before the answer starts. A caller would wait."""
    await agent.settled()
    with suppress(TimeoutError):
        await asyncio.wait_for(agent.until(lambda: _heard(agent) != heard), PATIENCE_SECONDS)
    await agent.settled()


def _answering(agent: Agent) -> bool:
    """It is speaking, and it is past any filler."""
    return bool(agent.player.queued_ms() and (agent.results.spoken or not agent.server.working))


async def _drop_connection(agent: Agent) -> None:
    """As a network does, with no close frame. The SDK has no public way to do that."""
    session: Any = agent.session
    session._ws.transport.abort()
    await agent.until(lambda: agent.session not in (None, session))
