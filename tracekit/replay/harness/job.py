"""One run of a script, as it is handed to the process that plays it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from tracekit.capture.recorder.options import Options
from tracekit.replay.model.admission import Admission
from tracekit.replay.model.conversation import Conversation
from tracekit.replay.player.observed import Directions
from tracekit.replay.script.steps import Script
from tracekit.trace.format.sealing import public_seal_key


@dataclass(frozen=True)
class Job:
    """Both sides record in folders below `options.folder`, and the trace is made from one."""

    script: Script
    directions: Directions
    options: Options
    timeout: float
    models: Mapping[str, str] = field(default_factory=dict)  # as declared in the settings
    server_records: bool = True
    follows_changes: bool = True  # find the line that changed each watched value
    # Recordings are sealed to this key, and the trace that is made from them to the user's.
    seal_key: bytes = field(default_factory=lambda: os.urandom(32), repr=False)

    @property
    def client_options(self) -> Options:
        return self._recording_in("client")

    def writing_to(self, folder: Path) -> "Job":
        return replace(self, options=replace(self.options, folder=folder))

    def admission(self) -> Admission:
        options = self._recording_in("server") if self.server_records else None
        return Admission(Conversation(self.timeout, self.models), options)

    def _recording_in(self, name: str) -> Options:
        privacy = self.options.privacy
        privacy = replace(privacy, seal_to=privacy.seal_to and public_seal_key(self.seal_key))
        return replace(self.options, folder=self.options.folder / name, privacy=privacy)
