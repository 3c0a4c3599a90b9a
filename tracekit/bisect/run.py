"""One bisection: make the refusal come again, and then search for its cause."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tracekit.bisect.recorded import RefusedCall
from tracekit.bisect.refusal import Refusal
from tracekit.bisect.request import Request, Selection
from tracekit.bisect.search import Fault, Search
from tracekit.bisect.service import Answer, Service
from tracekit.errors import TracekitError
from tracekit.protocol.shape import Json

Outcome = Literal["found", "not reproduced", "nothing accepted", "unsteady", "out of attempts"]

SHORTEST_WAIT, _LONGEST_WAIT = 1.0, 15.0  # seconds, for a refusal that follows setupComplete


class Culprit(NamedTuple):
    path: str
    tool: str | None  # whose declaration it is in


@dataclass(frozen=True)
class Bisection:
    outcome: Outcome
    attempts: int
    refusal: Refusal | None  # what the service says to the whole request now
    # Each is refused by itself. The culprits within one are refused only together.
    faults: list[list[Culprit]] = field(default_factory=list)
    smallest: list[Json] = field(default_factory=list)  # the messages that show the first fault

    @property
    def culprits(self) -> list[str]:
        return [culprit.path for fault in self.faults for culprit in fault]


def bisect(call: RefusedCall, service: Service, tell: Callable[[str], None]) -> Bisection:
    service.quota_is_the_answer = call.refusal.is_passing
    service.wait = _wait_for(call.delay)
    refusal, delay = _reproduce(call, service)
    if refusal and refusal.is_about_credentials and not refusal.fits(call.refusal):
        raise TracekitError(f"the service does not accept your credentials: {refusal}")
    if refusal is None or refusal.code != call.refusal.code:
        return Bisection("not reproduced", service.attempts, refusal)
    tell(f"Refused again: {refusal}")
    # What is refused at the setup needs no frames, and no waiting after setupComplete.
    request = Request(call.request.setup, []) if delay is None else call.request
    service.wait = 0 if delay is None else _wait_for(delay)

    def ask(messages: list[Json]) -> Refusal | None:
        answer = service.ask(messages).refusal
        tell(f"{service.attempts:>3}  {'refused' if answer else 'accepted'}")
        return answer

    result = Search(request, ask, refusal).run()
    if result.nothing_accepted:
        smallest = request.messages(Selection(()))
        model = [[Culprit("model", None)]] if "model" in refusal.reason.lower() else []
        return Bisection("nothing accepted", service.attempts, refusal, model, smallest)
    unfinished: Outcome = "unsteady" if result.unsteady else "out of attempts"
    faults = [] if result.unsteady else result.faults
    return Bisection(
        "found" if result.cured and faults else unfinished,
        service.attempts,
        faults[0].refusal if faults else refusal,
        [_culprits(request, fault) for fault in faults],
        faults[0].smallest if faults else [],
    )


def _reproduce(call: RefusedCall, service: Service) -> Answer:
    """A trace does not say which version of the API the app used, so this tries both."""
    whole = call.request.messages(Selection(call.request.children()))
    answers: dict[str | None, Answer] = {}
    for version in (None,) if service.is_vertex else (None, "v1alpha"):
        service.api_version = version
        answers[version] = answer = service.ask(whole)
        if answer.refusal and answer.refusal.fits(call.refusal):
            return answer
    codes = {version: one.refusal and one.refusal.code for version, one in answers.items()}
    service.api_version = next((one for one in codes if codes[one] == call.refusal.code), None)
    return answers[service.api_version]


def _wait_for(delay: float) -> float:
    return min(SHORTEST_WAIT + 2 * delay, _LONGEST_WAIT)


def _culprits(request: Request, fault: Fault) -> list[Culprit]:
    return [Culprit(request.label(path), request.tool(path)) for path in fault.culprits]
