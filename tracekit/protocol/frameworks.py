"""How the agent frameworks differ, and how each names itself. A new one is a row of `FRAMEWORKS`.

A rule asks for a trait, and never for a name. An app with no framework has none of the traits.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from tracekit.protocol.shape import Json

Version: TypeAlias = tuple[int, ...]

_HEADER = "x-goog-api-client"
_RELEASE = re.compile(r"([0-9]{1,3})\.([0-9]{1,3})\.([0-9]{1,3})")


@dataclass(frozen=True, slots=True)
class Framework:
    name: str  # in traces, and in tables of advice
    title: str
    product: str | None = None  # its label in the handshake
    package: str | None = None
    oldest: Version = ()  # the oldest release that has every hook that its adapter needs
    javascript: bool = False

    reports_hang_ups: bool = False  # it says who ended the call, at times after the close
    plays_after_close: bool = False  # speech that is queued outlives the model's connection
    sends_all_speech: bool = False  # what its voice detector hears is meant for the model
    outlives_turns: bool = False  # it never closes because a turn ended
    declares_tools: bool = False  # it writes the declarations, so their defaults are not the app's
    omits_behavior: bool = False  # it declares tools with no `behavior`
    resends_results: bool = False  # on resuming, those that came after its last handle

    def upgrade_from(self, version: Version) -> str | None:
        """What to tell a user of this version, if it is known to be too old."""
        if not any(version) or version >= self.oldest:
            return None
        return (
            f"{self.title} {_dotted(version)} is too old to report its tools and playback in full: "
            f"upgrade {self.package} to {_dotted(self.oldest)} or later"
        )


NO_FRAMEWORK = Framework("", "")
BROWSER = Framework("browser", "a browser", javascript=True)

_agent_framework = partial(
    Framework,
    reports_hang_ups=True,
    plays_after_close=True,
    sends_all_speech=True,
    outlives_turns=True,
    declares_tools=True,
)
_ROWS = (
    _agent_framework("pipecat", "Pipecat", "pipecat", "pipecat-ai", (1, 8, 0), omits_behavior=True),
    _agent_framework(
        "livekit", "LiveKit", "livekit-agents", "livekit-agents", (1, 6, 5), resends_results=True
    ),
    _agent_framework("adk", "ADK", "google-adk", "google-adk", (1, 27, 0), omits_behavior=True),
    Framework("node", "Node", javascript=True),
)
FRAMEWORKS = {row.name: row for row in _ROWS}


def named_in(headers: Iterable[tuple[str, str]]) -> Json:
    """The fields of an `open` event that say which framework sent these handshake headers.

    One header lists the client's products, each as `product/version`.
    """
    labels = " ".join(value for name, value in headers if name.lower() == _HEADER).split()
    versions = dict(label.partition("/")[::2] for label in labels)
    for row in _ROWS:
        if row.product in versions:
            version = version_of(versions[row.product])
            return {"framework": row.name} | ({"framework_version": [*version]} if version else {})
    return {}


def version_of(text: str) -> Version:
    """A release's three numbers. A build with no release, such as 0.0.0.dev1, has none."""
    match = _RELEASE.match(text)
    numbers = tuple(map(int, match.groups())) if match else ()
    return numbers if any(numbers) else ()


def _dotted(version: Version) -> str:
    return ".".join(map(str, version))
