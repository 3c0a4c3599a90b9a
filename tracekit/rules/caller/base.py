"""What the rules about the caller's leg share."""

from itertools import compress
from typing import ClassVar

from tracekit.lifecycle.steady import Steady
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event
from tracekit.protocol.runs import MODEL
from tracekit.rules.caller.intervals import Intervals
from tracekit.rules.caller.replies import Replies, Reply
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Rule, StepView, on

LAG_MS = 1500  # the most by which an event of the caller's leg follows what it describes

_FOUND_MS, _UNKNOWN_MS = 100, 300
_NOT_FOLLOWED = (
    "the model's speech was not found in what the app sends to its caller: tracekit follows PCM, "
    "mu-law and A-law, in binary frames or base64"
)


class CallerRule(Rule):
    """Its subclasses get its handlers, which run before their own."""

    needs: ClassVar[tuple[Need, ...]] = (Need.CALLER, Need.TIMES)

    def __init_subclass__(cls) -> None:
        inherited = cls.handlers
        super().__init_subclass__()
        for kind, names in inherited.items():
            cls.handlers[kind] = [*names, *cls.handlers.get(kind, ())]

    def __init__(self, step: StepView) -> None:
        super().__init__(step)
        self.places: dict[str | None, Event] = {}  # the latest for each `CallerPlace.what`

    @on(p.CallerPlace)
    def _note_place(self, part: p.CallerPlace) -> None:
        self.places[part.what] = self.step.event

    @property
    def seen_until_ms(self) -> float:
        """The time up to which all that happened on the caller's leg is known."""
        closed_ms, latest = self.step.after.caller.closed_ms, self.step.latest
        return closed_ms if closed_ms is not None else ((latest and latest.t_ms) or 0) - LAG_MS


class PlaybackRule(CallerRule):
    """It keeps the model's latest replies, each with what the caller's player did with it."""

    def __init__(self, step: StepView) -> None:
        super().__init__(step)
        self.replies = Replies()
        self.own_sounds = Intervals()  # when the player had sound that is not the model's
        self.own_audio = Intervals()  # the same, quiet included
        self._following = True
        self._told = False
        self._found_ms = self._unknown_ms = 0.0

    def retire(self, reply: Reply) -> None:
        """Called once for a reply that is no longer kept."""

    def doubt(self) -> str | None:
        # A page may get audio in a form that we do not know, and a program use another library.
        caller = self.step.after.caller
        other_player = caller.opened and caller.opened.dialect == "device" and self.replies.kept
        hidden = self._unknown_ms >= _UNKNOWN_MS or self._told or other_player
        found = self._found_ms >= _FOUND_MS or not hidden
        return None if self._following and found else _NOT_FOLLOWED

    @on(p.ModelAudio)
    def _keep_audio(self, part: p.ModelAudio) -> None:
        event = self.step.event
        if self._is_following() and event.t_ms is not None:
            self.replies.said(event, [(event.t_ms, part.audio.ms, part.audio.db)])
            for reply in self.replies.old():
                self.retire(reply)

    @on(Steady)
    def _keep_steady(self, frames: Steady) -> None:
        if self._following and frames.model and self._is_following():
            run = frames.run
            levels = compress(run.levels, (kind == MODEL for kind in run.kinds))
            chunks = ((*chunk, db) for chunk, db in zip(frames.model, levels, strict=True))
            self.replies.said(run.event(run.kinds.find(MODEL)), chunks)

    @on(p.GenerationComplete, p.ToolCall, p.Interrupted, p.TurnEnd, p.Close)
    def _keep_pause(self, part: p.Part) -> None:
        if self._following and (not isinstance(part, p.TurnEnd) or part.complete):
            self.replies.paused(self.step.event, isinstance(part, p.TurnEnd | p.Close))

    @on(p.CallerPlayback)
    def _keep_playback(self, part: p.CallerPlayback) -> None:
        for piece in self.step.after.caller.played:
            if self.replies.played(piece, self.step.event):
                self._found_ms += piece.ms
            elif not (piece.span and piece.span.foreign):
                self.own_audio.add(piece.starts_ms, piece.ends_ms)
                if piece.audible:
                    self.own_sounds.add(piece.starts_ms, piece.ends_ms)
                    self._unknown_ms += piece.ms

    @on(p.CallerFlush)
    def _keep_flush(self, part: p.CallerFlush) -> None:
        self.replies.flushed(part.when(self.step.event))

    @on(p.CallerMessage)
    def _keep_message(self, part: p.CallerMessage) -> None:
        opened, kept = self.step.after.caller.opened, self.replies.kept
        if kept and part.by == "app" and opened and opened.dialect in ("pcm", "json"):
            self._told |= part.when(self.step.event) >= kept[0].arrivals[0]

    def _is_following(self) -> bool:
        """Most traces have no caller's leg. One that has shows it by its first reply."""
        kept = self.replies.kept
        if self._following and kept and not self.step.after.caller.opened:
            waited = (self.step.event.t_ms or 0) - kept[0].arrivals[0]
            self._following = waited <= 4 * LAG_MS
        return self._following
