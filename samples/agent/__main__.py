"""Talk to the agent. Example: python -m samples.agent "Is invoice INV-2041 overdue?" """

import argparse
import asyncio
import sys
import wave
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from google import genai
from websockets.exceptions import WebSocketException

import tracekit

from . import audio
from .agent import STANDARD, THINKING, Agent, CallEnded, Overdue
from .billing import Billing

_EXPECTED = (
    OSError,
    ValueError,
    EOFError,
    wave.Error,
    genai.errors.APIError,
    WebSocketException,
    Overdue,
)


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m samples.agent", description=__doc__)
    parser.add_argument("turns", nargs="*", metavar="TURN", help="text, or a 16-bit mono .wav file")
    parser.add_argument("--model", default=THINKING, help=f"%(default)s, or {STANDARD}")
    parser.add_argument("--mic", action="store_true", help="use the microphone and the speaker")
    parser.add_argument("--out", type=Path, metavar="WAV", help="save what the caller hears")
    parser.add_argument(
        "--stay", type=float, default=10, metavar="SECONDS", help="hang up after this much quiet"
    )
    parser.add_argument("--bug", metavar="SCENARIO", help="add the bug that this scenario catches")
    return parser.parse_args()


def agent_class(bug: str | None) -> type[Agent]:
    if bug is None:
        return Agent
    from .bugs import BUGS

    return BUGS.get(bug) or sys.exit(f"--bug must be one of {', '.join(BUGS)}")


async def talk(given: argparse.Namespace) -> None:
    kind = agent_class(given.bug)
    client = tracekit.wrap(genai.Client())
    output: AbstractContextManager[audio.Speaker | None] = nullcontext()
    if given.out or given.mic:
        output = audio.wav_speaker(given.out) if given.out else audio.loudspeaker()
    with output as speaker, suppress(CallEnded):
        agent = kind(client, given.model, Billing().tools(), speaker=speaker)
        try:
            async with agent:
                for turn in given.turns or ([] if given.mic else ["Is invoice INV-2041 overdue?"]):
                    await agent.ask(Path(turn) if turn.lower().endswith(".wav") else turn)
                if given.mic:
                    await agent.listen(audio.microphone())
                await agent.stay(given.stay)
        finally:
            for who, words in agent.transcript:
                print(f"{who}: {words}")


if __name__ == "__main__":
    try:
        asyncio.run(talk(arguments()))
    except KeyboardInterrupt:
        sys.exit(130)
    except ImportError as missing:
        sys.exit(f"--mic needs {missing.name}: pip install '.[audio]'")
    except _EXPECTED as problem:
        sys.exit(f"{type(problem).__name__}: {problem}")
