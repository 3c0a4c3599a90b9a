"""A caller whom the model cannot hear."""

from collections.abc import Iterator
from functools import partial

from tracekit.lifecycle.steady import Steady
from tracekit.protocol import parts as p
from tracekit.protocol.audio import SILENCE_DB
from tracekit.protocol.event import Event, elapsed
from tracekit.rules import frameworks
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Finding, Rule, Severity, at, on
from tracekit.rules.engine.symptoms import Symptom
from tracekit.text import duration


class DeadMicrophone(Rule):
    """The app reports that the microphone is on, and the caller's voice does not reach the model.

    It is a warning when a framework hears the caller stop speaking, and nothing was sent to the
    model for {threshold} before and after. It is info when the microphone is on for five times
    that long and the whole call has no sound above -60 dBFS, since the caller may have muted it.
    """

    name = "dead-microphone"
    severity = Severity.WARNING
    needs = (Need.TIMES, Need.CLIENT)
    threshold_ms = 2000
    rests_on_timing = True
    explains = (Symptom.UNHEARD,)
    in_framework = frameworks.MICROPHONE
    help = "Check the input device and its permission, and that its frames reach the session."
    bad = """
        asyncio.create_task(forward_microphone())  # nothing notices when it ends
    """
    good = """
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(forward_microphone())
    """

    _switched_on: Event | None = None
    _sent_ms = 0.0  # when the model was last sent anything of the caller's, or could first be
    _had_sound = _reported = False

    @on(p.AppState)
    def _app_reports(self, report: p.AppState) -> None:
        if "mic" in report.given and not report.closing:
            self._switched_on = self.step.event if report.mic == "on" else None
            self._sent(report)

    @on(p.SetupComplete, p.ClientContent, p.RealtimeText)
    def _sent(self, part: p.Part) -> None:
        self._sent_ms = self.step.event.t_ms or 0

    @on(p.MicAudio)
    def _mic(self, part: p.MicAudio) -> None:
        self._sent(part)
        self._had_sound |= part.audio.db is None or part.audio.db > SILENCE_DB

    @on(Steady)
    def _frames(self, frames: Steady) -> None:
        if frames.mic:
            self._sent_ms = frames.mic_times[-1]
            self._had_sound = self._had_sound or max(frames.mic_levels) > SILENCE_DB

    @on(p.UserSpeechEnd)
    def _caller_spoke(self, part: p.UserSpeechEnd) -> None:
        if self.step.framework.sends_all_speech:  # an app may mark speech that it holds back
            event = self.step.event
            self.step.later(event, self.threshold_ms, partial(self._judge, event))

    def _judge(self, spoke: Event) -> None:
        nothing_sent = self._sent_ms <= (spoke.t_ms or 0) - self.threshold_ms
        listening = self._switched_on and self.step.goes_on(self.step.connection(spoke))
        if nothing_sent and listening and not self._reported:
            self._reported = True
            message = f"The caller spoke {at(spoke)}, and none of that audio went to the model."
            self.report(spoke, message, self._switched_on)

    def provisional(self) -> Iterator[Finding | None]:
        if self._switched_on and not (self._had_sound or self._reported):
            on_for = elapsed(self._switched_on, self.step.latest) or 0
            if on_for >= 5 * self.threshold_ms:
                message = f"The microphone was on for {duration(on_for)}, and no sound was sent."
                yield self.finding(self._switched_on, message, severity=Severity.INFO, since=0)
