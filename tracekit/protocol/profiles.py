"""How the models differ. A new model is one row of `MODELS`.

A model that is in no row refuses nothing, so no rule judges it by its name alone.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Literal

from tracekit.protocol.parts import Setup


class Feature(Enum):
    """Something that a client can ask for, and that some models do not support."""

    AFFECTIVE_DIALOG = auto()
    CODE_EXECUTION = auto()
    EXTRA_HIGH_THINKING = auto()
    MEDIA_CHUNKS = auto()
    NO_MODALITY = auto()  # a setup with no responseModalities
    PROACTIVE_AUDIO_OFF = auto()
    TEXT_REPLIES = auto()
    THINKING_BUDGET = auto()
    URL_CONTEXT = auto()


@dataclass(frozen=True, slots=True)
class Profile:
    version: tuple[int, int] | None
    known: bool = True
    speaks: bool = True  # a transcription model never answers
    takes_turns: bool = True  # a transcription or translation model sends no turnComplete
    # Whether it waits for the result of a tool that was declared with no `behavior`. If not, it
    # ends its turn with the call open, and the answer is a second turn.
    blocking_default: bool = False
    calls_may_lack_ids: bool = False  # a result then belongs to the oldest call of its name
    # It reasons in the background, and so refuses BLOCKING tools and `scheduling`.
    extended_thinking: bool = False
    sends_status: bool = False  # a turnComplete never ends its work: only IDLE does
    # "switches": a level above MINIMAL turns extended thinking on.
    thinking_level: Literal["required", "refused", "switches", "free"] = "free"
    # Each with the code that the service closes with, or None if it is ignored in silence.
    unsupported: Mapping[Feature, int | None] = field(default_factory=dict)
    # US dollars per million tokens, such as {"audio_in": 3.0}, where genai-prices has none.
    prices: Mapping[str, float] = field(default_factory=dict)

    def since(self, major: int, minor: int) -> bool:
        return self.version is not None and self.version >= (major, minor)

    @property
    def proactive(self) -> bool:
        """Whether it may choose not to answer speech, whatever the setup says."""
        return self.version is None or self.since(3, 8)

    @property
    def stuck_on_lost_call(self) -> bool:
        """Whether a resumed session gives empty turns until its lost call gets an error."""
        return self.since(3, 8) and not self.extended_thinking


UNKNOWN = Profile(None, known=False)

_VOICE = {Feature.TEXT_REPLIES: 1007}
_2_5_VOICE = {**_VOICE, Feature.CODE_EXECUTION: 1007}
_3_1 = {
    **_VOICE,
    Feature.AFFECTIVE_DIALOG: 1011,
    Feature.MEDIA_CHUNKS: 1007,
    Feature.NO_MODALITY: 1007,
}
_3_8 = {
    **_VOICE,
    Feature.AFFECTIVE_DIALOG: 1007,
    Feature.CODE_EXECUTION: 1007,
    Feature.MEDIA_CHUNKS: None,
    Feature.PROACTIVE_AUDIO_OFF: 1007,
}
_4 = {
    **_3_8,
    Feature.EXTRA_HIGH_THINKING: 1007,
    Feature.THINKING_BUDGET: 1007,
    Feature.URL_CONTEXT: 1007,
}

_2_5 = Profile((2, 5), blocking_default=True)
_VERTEX_2_5 = Profile((2, 5), calls_may_lack_ids=True)

# By name, which may go on with a release such as -preview-09-2025. The first match counts.
MODELS = {
    r"gemini-4-live-translate": Profile((4, 0), takes_turns=False),
    r"gemini-4-live": Profile((4, 0), thinking_level="switches", unsupported=_4),
    r"gemini-3\.8-live-extended-thinking": Profile(
        (3, 8),
        extended_thinking=True,
        sends_status=True,
        thinking_level="required",
        unsupported=_3_8,
    ),
    r"gemini-3\.8-live": Profile((3, 8), thinking_level="refused", unsupported=_3_8),
    r"gemini-3\.5-transcribe-live": Profile((3, 5), speaks=False, takes_turns=False),
    r"gemini-3\.5-live-translate": Profile((3, 5), takes_turns=False),
    r"gemini-3\.1-flash-live": Profile((3, 1), blocking_default=True, unsupported=_3_1),
    # Of the names that start with gemini-live, only this one is not Vertex's.
    r"gemini-live-2\.5-flash-preview": _2_5,
    r"gemini-live-2\.5-flash.*-native-audio.*": replace(_VERTEX_2_5, unsupported=_VOICE),
    r"gemini-live-2\.5-flash.*": replace(_VERTEX_2_5, thinking_level="refused"),
    r"gemini-2\.5-flash.*-native-audio.*": replace(_2_5, unsupported=_2_5_VOICE),
    r"gemini-2\.5-flash.*": _2_5,
    r"gemini-2\.0-flash.*": Profile((2, 0), blocking_default=True),
}
_RELEASE = r"(-(preview|latest|exp|[0-9]+))*"
_VERSION = re.compile(r"gemini-(?:live-)?([0-9]{1,3})(?:\.([0-9]{1,3}))?\b")


def model_name(resource: str) -> str:
    """The model without `models/` or Vertex's project path."""
    return resource.rsplit("/", 1)[-1]


def profile_of(
    model: str | None, setup: Setup | None = None, declared: Mapping[str, str] | None = None
) -> Profile:
    """`declared` is the user's own table: for a model's name, the known one that it is like."""
    name = model_name(model or "")
    name = model_name((declared or {}).get(name, name))
    rows = (row for known, row in MODELS.items() if re.fullmatch(known + _RELEASE, name))
    profile = next(rows, None) or _guessed(name)
    thinks = setup is not None and setup.thinking_level not in (None, "MINIMAL")
    if profile.thinking_level == "switches" and thinks:
        return replace(profile, extended_thinking=True)
    return profile


def _guessed(name: str) -> Profile:
    match = _VERSION.match(name)
    version = (int(match[1]), int(match[2] or 0)) if match else None
    return Profile(
        version,
        known=False,
        speaks="transcri" not in name,
        takes_turns="transcri" not in name and "translat" not in name,
        blocking_default=version is not None and version < (3, 8),
    )


def assumed(model: str, profile: Profile) -> str:
    """What is taken for granted about a model that is not known, and how to correct it."""
    if not profile.speaks:
        behaviour = "it only transcribes"
    elif not profile.takes_turns:
        behaviour = "it only translates"
    elif profile.blocking_default:
        behaviour = "its tools block by default and it answers all speech"
    else:
        behaviour = "its tools do not block by default and it may ignore speech, as on 3.8"
    return (
        f"{model} is not a model that tracekit knows, so it was judged by what it did. Assumed: "
        f"{behaviour}; turnComplete ends its work unless it sends interactionStatus; it refuses "
        f'no setting. To say more, add "{model}" = "gemini-3.8-live", or another known model, '
        "under [tool.tracekit.models] in pyproject.toml."
    )
