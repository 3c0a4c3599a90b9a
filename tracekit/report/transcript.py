"""What the caller and the model said, joined from the pieces in which it came."""

from dataclasses import dataclass
from typing import Literal

from tracekit.protocol import parts as p
from tracekit.report.scan import Scan

_Speaker = Literal["caller", "model"]


@dataclass
class Utterance:
    speaker: _Speaker
    seq: int
    text: str = ""
    cut_off: bool = False  # the caller did not hear its end


def transcript(scan: Scan) -> list[Utterance]:
    said: list[Utterance] = []
    speaking: dict[_Speaker, Utterance] = {}
    reply: Utterance | None = None  # the model's latest, which may still be playing

    def add(speaker: _Speaker, seq: int, text: str) -> Utterance:
        if speaker not in speaking:
            speaking[speaker] = Utterance(speaker, seq)
            said.append(speaking[speaker])
        speaking[speaker].text += text
        return speaking[speaker]

    for index, event in enumerate(scan.events):
        for part in event.parts:
            match part:
                case p.InputTranscript(text=text):
                    add("caller", event.seq, text)
                case p.ClientContent(text=text) | p.RealtimeText(text=text) if text:
                    said.append(Utterance("caller", event.seq, text))
                case p.OutputTranscript(text=text) | p.ModelText(text=text, thought=False):
                    reply = add("model", event.seq, text)
                case p.TurnEnd(complete=True):
                    speaking.clear()
                case p.Interrupted() | p.Close() if reply:
                    was = scan.state_after(index - 1).connection
                    if was.turn.generating or was.playback.queued_ms(event.t_ms):
                        reply.cut_off = True
                    speaking.clear()
                    reply = None
    return said
