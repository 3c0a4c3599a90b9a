"""What a rule is. A rule's module imports all that it needs of the engine from here."""

from collections.abc import Callable, Iterable, Mapping
from itertools import chain, zip_longest
from typing import Any, ClassVar, TypeVar

from tracekit.lifecycle.calls import Call
from tracekit.lifecycle.steady import Steady
from tracekit.protocol.event import Event
from tracekit.protocol.parts import MicAudio, ModelAudio, Part
from tracekit.protocol.places import Place
from tracekit.rules.engine.finding import Cause, Finding, Links, NotChecked, Severity, Side
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.step import StepView
from tracekit.rules.engine.symptoms import Symptom
from tracekit.rules.frameworks import Advice
from tracekit.rules.javascript import in_javascript
from tracekit.text import duration, plain

__all__ = ["Cause", "Finding", "NotChecked", "Rule", "Severity", "Side", "StepView", "at", "on"]

_Handler = TypeVar("_Handler", bound=Callable[..., None])


def on(*kinds: type[Part | Steady], steady: bool = True) -> Callable[[_Handler], _Handler]:
    """Have a rule's method called with each part of these kinds.

    Most audio frames are steady (see `lifecycle.steady`), and a rule that wants each of them slows
    every check down. So a method for `MicAudio` or `ModelAudio` should either do without them,
    with `steady=False`, or have a second method beside it that takes them at once, `@on(Steady)`.
    """

    def subscribe(method: _Handler) -> _Handler:
        method.kinds = kinds  # type: ignore[attr-defined]
        method.steady = steady and not {MicAudio, ModelAudio}.isdisjoint(kinds)  # type: ignore[attr-defined]
        return method

    return subscribe


def at(event: Event) -> str:
    if event.t_ms is None:
        return f"at step {event.seq}"
    return "at the start" if 0 <= event.t_ms < 1 else f"at {duration(event.t_ms)}"


def twice(first: Event, second: Event) -> str:
    same = at(first) == at(second)
    return f"twice {at(first)}" if same else f"{at(first)} and again {at(second)}"


def places(*events: Event | None) -> tuple[Place, ...]:
    """The first place of each event, then the second of each, and so on."""
    ranked = zip_longest(*(event.at for event in events if event))
    return tuple(dict.fromkeys(filter(None, chain.from_iterable(ranked))))


class Rule:
    """One fault. A subclass's docstring says what it checks and why that matters.

    `{threshold}` in it stands for the default of `threshold_ms`.
    """

    name: ClassVar[str]
    severity: ClassVar[Severity]
    help: ClassVar[str]
    bad: ClassVar[str]
    good: ClassVar[str]
    blames: ClassVar[Side] = "client"  # unless the finding says otherwise
    needs: ClassVar[tuple[Need, ...]] = ()  # silent without these
    wants: ClassVar[tuple[Need, ...]] = ()  # sees only some forms without these
    threshold_ms: float = 0  # 0: it has none
    threshold_follows: ClassVar["type[Rule] | None"] = None  # unless the user sets its own
    gap_proof: ClassVar[bool] = False  # rests only on events that are there
    rests_on_timing: ClassVar[bool] = False  # a busy machine can cause it in a correct client
    on_request: ClassVar[bool] = False  # it runs only when a flag asks for it
    refusable: ClassVar[bool] = False  # its findings can have a `refusal`
    in_framework: ClassVar[Mapping[str, Advice]] = {}  # in place of `help`, by framework
    shows: ClassVar[tuple[Symptom, ...]] = ()
    explains: ClassVar[tuple[Symptom, ...]] = ()  # what other findings may show because of it
    handlers: ClassVar[dict[type[Part | Steady], list[str]]]  # method names, from their `on`
    frame_by_frame: ClassVar[bool]  # it wants steady frames, and cannot take them at once

    def __init_subclass__(cls) -> None:
        cls.handlers = {}
        for name, method in vars(cls).items():
            for kind in getattr(method, "kinds", ()):
                cls.handlers.setdefault(kind, []).append(name)
        wants_steady = any(getattr(method, "steady", False) for method in vars(cls).values())
        cls.frame_by_frame = wants_steady and Steady not in cls.handlers

    def __init__(self, step: StepView) -> None:
        self.step = step
        self.misled_by: Event | None = None

    def doubt(self) -> str | None:
        """Why it could not look, although the trace has the caller's leg."""
        return None

    def provisional(self) -> Iterable[Finding | None]:
        """What stands only if the trace ends here. It may grow, so change nothing.

        Anything that later events cannot take back goes through `report` as soon as it is known.
        """
        return ()

    def report(self, event: Event, message: str, *related: Event | None, **details: Any) -> None:
        self.emit(self.finding(event, message, *related, **details))

    def emit(self, finding: Finding | None) -> None:
        if finding:
            self.step.findings.append(finding)
            self.step.explaining.update(
                ((symptom, finding.evidence[-1].conn), finding)
                for symptom in finding.links.explains
            )

    def finding(
        self,
        event: Event,
        message: str,
        *related: Event | None,
        severity: Severity | None = None,
        inferred: bool = False,
        since: int | None = None,
        help: str | None = None,
        blames: Side | None = None,
        refusal: int | None = None,
        culprit: Event | None = None,
        call: Call | None = None,
        note: str = "",
        shows: tuple[Symptom, ...] | None = None,
        explains: tuple[Symptom, ...] | None = None,
        in_framework: Mapping[str, Advice] | None = None,
    ) -> Finding | None:
        """None if events were lost after `since`, by default the earliest one given.

        `culprit` is more evidence, whose place in the app's code is the most telling. `call`
        is the one that it is about. The other details stand in for the class's own.
        """
        by_seq = {one.seq: one for one in (*related, culprit, event) if one is not None}
        gap = self.step.last_gap
        if gap and not self.gap_proof and gap.seq > (min(by_seq) if since is None else since):
            self.misled_by = gap
            return None
        advice = self.in_framework if in_framework is None else in_framework
        if own := advice.get(self.step.framework.name):
            help, blames = own.help, "framework" if own.its_fault else blames
        elif self.step.framework.javascript:
            help = in_javascript(help or self.help)
        if self.name in self.step.played.injects:
            blames = "server"
        return Finding(
            rule=self.name,
            severity=severity or self.severity,
            path="",
            trace_id="",
            seq=event.seq,
            t_ms=event.t_ms,
            message=plain(message + note, 600),
            help=help or self.help,
            related=tuple(seq for seq in sorted(by_seq) if seq != event.seq),
            inferred=inferred,
            evidence=tuple(by_seq[seq] for seq in sorted(by_seq)),
            at=tuple(dict.fromkeys((*places(culprit), *places(event, *related)))),
            blames=blames or self.blames,
            refusal=refusal,
            links=Links(
                self.shows if shows is None else shows,
                self.explains if explains is None else explains,
                call.number if call else None,
                note,
            ),
        )
