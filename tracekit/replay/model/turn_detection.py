"""When the user's turn is over, whether the client types it, marks it or only streams audio."""

import math
import time

from tracekit.lifecycle.state import Connection
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event

_SOUND_DB = -48  # low, because cutting a quiet speaker off is worse than waiting out noise
_PAUSE = 0.8  # seconds after speech
_ONLY_QUIET = 1.5  # a microphone in an empty room must not hold the script up
_ONLY_SOUND = 5.0  # nor a test tone


class TurnDetector:
    def __init__(self) -> None:
        self.had_input = self.had_audio = False
        self._commits = 0
        self._audio_since: float | None = None
        self._speech_at: float | None = None
        self._detected = False  # the last turn was taken from the audio alone

    def feed(self, event: Event, connection: Connection) -> None:
        """`connection` is as the event left it."""
        for part in event.parts:
            if isinstance(part, p.MicAudio):
                self.had_input = self.had_audio = True
                if not (connection.setup and connection.setup.manual_activity):
                    self._audio(part)
            elif isinstance(part, p.AudioStreamEnd):
                if self._speech_at or not self._detected:
                    self._commit()
            elif connection.turn.asked is event and event.is_frame:
                self._commit()

    def has_input(self) -> bool:
        return bool(self._commits or self._audio_since)

    def has_words(self) -> bool:
        """Whether the input so far is more than an open microphone in a quiet room."""
        return bool(self._commits or self._speech_at)

    def has_turn(self) -> bool:
        return bool(self._commits) or time.monotonic() >= self.turn_ends_at()

    def turn_ends_at(self) -> float:
        """When the audio so far will count as a whole turn, on the monotonic clock."""
        if self._audio_since is None:
            return math.inf
        if self._speech_at is None:
            return self._audio_since + _ONLY_QUIET
        return min(self._speech_at + _PAUSE, self._audio_since + _ONLY_SOUND)

    def take(self) -> None:
        """The model answers one turn."""
        if self._commits:
            self._commits -= 1
        elif self._audio_since:
            self._audio_since, self._speech_at, self._detected = None, None, True

    def _audio(self, part: p.MicAudio) -> None:
        now = time.monotonic()
        self._audio_since = self._audio_since or now
        if part.audio.db is None or part.audio.db >= _SOUND_DB:
            self._speech_at = now

    def _commit(self) -> None:
        self._commits += 1
        self.had_input = True
        self._audio_since, self._speech_at, self._detected = None, None, False
