"""What came of playing a script to a client."""

import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path

from tracekit.capture.recorder import writer
from tracekit.errors import TracekitError
from tracekit.replay.deadlines import TIMEOUT
from tracekit.replay.harness.job import Job
from tracekit.replay.model.conversation import Conversation
from tracekit.replay.player.observed import Observed
from tracekit.trace.folder import walk
from tracekit.trace.keys import Keys
from tracekit.trace.splice import Recordings


@dataclass(frozen=True)
class Outcome:
    observed: Observed = field(default_factory=Observed)
    output: str = ""  # the last of what a command printed
    traces: tuple[Path, ...] = ()
    tapped: bool = True  # the client recorded itself
    why_real_time: str | None = None  # None on the virtual clock
    disturbed: str | None = None  # see `Clock.disturbed`

    @property
    def virtual(self) -> bool:
        return self.why_real_time is None

    def with_traces(self, conversation: Conversation, job: Job) -> "Outcome":
        """From the client's own recording, which has its signals, unless that misses something."""
        sessions, folder = conversation.sessions, job.client_options.folder
        own = [path for path in walk(folder) if path.stat().st_size] if folder.is_dir() else []
        recordings = Recordings.read(own, conversation.started_at, job.seal_key)
        setups = sum(bool(one.setup) for one in sessions)
        tapped = bool(own) and recordings.setups >= setups and not conversation.got_signals
        if not tapped:
            buffers = [
                one.recorder.buffer for one in sessions if one.recorder and one.recorder.buffer
            ]
            writer.flush(*buffers, seconds=TIMEOUT)
            paths = dict.fromkeys(one.path for one in buffers if one.path and one.path.exists())
            recordings = Recordings.read([*paths], conversation.started_at, job.seal_key)
        recordings.place([one.order for one in sessions])
        options, traces = job.options, []
        for caller, notes in conversation.notes.items():
            attempts, tags = [one.number for one in sessions if one.caller == caller], options.tags
            traces.append(
                recordings.write(
                    attempts, notes, options.folder, options.privacy, _keys(), dict(tags)
                )
            )
        return replace(self, traces=tuple(traces), tapped=tapped)

    def delete_traces(self) -> None:
        for path in self.traces:
            path.unlink()

    def kept_in(self, folder: Path) -> "Outcome":
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        moved = (Path(shutil.move(path, folder / path.name)) for path in self.traces)
        return replace(self, traces=tuple(moved))


def _keys() -> Keys:
    """The recorder has warned already if they cannot be loaded."""
    try:
        return Keys.load()
    except (TracekitError, OSError):
        return Keys.throwaway()
