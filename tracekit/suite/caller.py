"""The caller's side of a task: what is said, and when."""

import asyncio
import time
import wave
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from google import genai

from tracekit.errors import TracekitError
from tracekit.protocol.shape import Json
from tracekit.suite import backend
from tracekit.suite.progress import Progress

_PATIENCE_SECONDS = 15
_TICK = 0.02


class Call:
    """One task on one model: what `async def client(call)` is given."""

    def __init__(
        self,
        client: genai.Client,
        model: str,
        suite: Json,
        task: Json,
        tags: dict[str, str],
        recordings: Path | None,
    ) -> None:
        self.client, self.model, self.tags = client, model, tags
        self.instructions: str = suite["instructions"]
        self.tools = backend.tools(suite, task)
        self.finished = False
        self._turns = list(zip(task["turns"], utterances(task, recordings), strict=True))
        self._model = Progress(client)

    async def turns(self) -> AsyncIterator[str | Path]:
        """Each text or WAV file, at the moment to send it. It ends after the last answer."""
        model = self._model
        await _until(lambda: model.socket)
        for at, (turn, words) in enumerate(self._turns):
            # A model may finish without ever speaking or calling, so no wait goes on past that.
            if turn.get("when") == "speaking":
                await self._hear_out(
                    lambda: (
                        model.speaking
                        and model.answered
                        and (model.had_result or not model.working)
                    )
                )
            elif turn.get("when") == "tool_running":
                await self._hear_out(lambda: model.tool_running)
            elif at:
                await self._hear_out()
            if turn.get("drop"):
                await self._drop_connection()
            model.expect_an_answer()
            yield words
        await self._hear_out()
        self.finished = True

    async def _hear_out(self, or_until: Callable[[], object] = bool) -> None:
        """It can go quiet before an answer starts, as after a barge-in. A caller would wait."""
        model, quiet_since = self._model, time.monotonic()
        while not or_until():
            if model.working or model.speaking:
                quiet_since = time.monotonic()
            elif model.answered or time.monotonic() - quiet_since > _PATIENCE_SECONDS:
                return
            await asyncio.sleep(_TICK)

    async def _drop_connection(self) -> None:
        """As a network does, with no close frame."""
        dropped = self._model.socket
        assert dropped
        dropped.transport.abort()
        await _until(lambda: self._model.socket is not dropped)


async def _until(condition: Callable[[], object]) -> None:
    while not condition():
        await asyncio.sleep(_TICK)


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
            raise TracekitError(f"{path}: {why}. It should say: {turn['say']}") from None
    return list(paths)
