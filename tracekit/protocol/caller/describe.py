"""An event of the caller's leg as one line. None of them holds anything private."""

from tracekit.protocol import parts as p
from tracekit.text import counted, duration, plain


def describe(part: p.Part) -> str:
    match part:
        case p.CallerOpen():
            return f"caller connects ({part.dialect})"
        case p.CallerAudio():
            return f"caller's mic {duration(sum(one.ms for one in part.stretches))}"
        case p.CallerPlayback():
            return f"audio to the caller {duration(sum(one.ms for one in part.stretches))}"
        case p.CallerForwarded():
            ms = sum(span.ms for span in part.spans) + part.unknown_ms
            return f"sound passed to the model {duration(ms)}"
        case p.CallerCrossed():
            return f"{duration(part.ms)} of the {part.voice}'s voice went to another call"
        case p.CallerFlush():
            return "caller's player flushed"
        case p.CallerMark():
            return f"{counted(part.count, 'mark')} {'returned' if part.returned else 'set'}"
        case p.CallerMessage():
            way = "from" if part.by == "caller" else "to"
            return f"{counted(part.count, 'message')} {way} the caller"
        case p.CallerMalformed():
            return f"{counted(part.count, 'malformed frame')} to the caller: {part.fault}"
        case p.CallerStalled():
            return f"caller stops reading for {duration(part.ms)}"
        case p.CallerClose():
            return f"caller's line closed by {part.by} {part.code or ''}".rstrip()
    return plain(part.name, 300) if isinstance(part, p.Note) else part.kind
