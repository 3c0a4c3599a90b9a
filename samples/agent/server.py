"""Server state, and the setup that each Gemini 3.8 Live model needs."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass

from google.genai import types
from google.genai.live import AsyncSession

from .tools import Tool

STANDARD = "gemini-3.8-live"
THINKING = "gemini-3.8-live-extended-thinking"


@dataclass
class Server:
    model: str
    instructions: str
    session: AsyncSession | None = None
    handle: str | None = None  # to resume with
    leave_by: float | None = None  # after a goAway
    working: bool = False  # the model owes the caller something
    generating: bool = False  # it is in the middle of a sentence

    def __post_init__(self) -> None:
        # Without that field, no client can tell when extended thinking has finished.
        if self.thinking and "interaction_status" not in types.LiveServerContent.model_fields:
            logging.warning("%s needs google-genai 2.18 or later; using %s", self.model, STANDARD)
            self.model = STANDARD

    @property
    def thinking(self) -> bool:
        return "extended-thinking" in self.model

    def config(self, tools: Iterable[Tool]) -> types.LiveConnectConfig:
        declarations = [tool.declaration() for tool in tools]
        level = types.ThinkingConfig(thinking_level=types.ThinkingLevel.LOW)
        return types.LiveConnectConfig(
            response_modalities=[types.Modality.AUDIO],
            system_instruction=self.instructions,
            tools=[types.Tool(function_declarations=declarations)] if declarations else None,
            thinking_config=level if self.thinking else None,
            session_resumption=types.SessionResumptionConfig(handle=self.handle),
            input_audio_transcription=types.AudioTranscriptionConfig(),
            output_audio_transcription=types.AudioTranscriptionConfig(),
        )
