"""Links each finding to the one that explains it.

One finding explains another if its `explains` has a symptom that the other `shows`, and they are
about the same thing: the same call or, when one names no call, overlapping steps of a connection.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from tracekit.rules.engine.finding import Cause, Finding, Severity
from tracekit.rules.engine.symptoms import Symptom

_LASTING = (Symptom.UNHEARD,)  # what explains these goes on doing so until the connection ends
_NEARBY = 16  # how many findings on either side may overlap with one


def linked(findings: Iterable[Finding]) -> list[Finding]:
    """The findings of one trace in step order, each with its `caused_by`."""
    ordered = sorted(findings, key=lambda finding: (finding.seq, finding.rule))
    by_call: defaultdict[int, list[int]] = defaultdict(list)
    lasting: dict[int, int] = {}  # by connection
    for index, finding in enumerate(ordered):
        if finding.links.call:
            by_call[finding.links.call].append(index)
        if any(symptom in finding.links.explains for symptom in _LASTING):
            lasting.setdefault(finding.evidence[-1].conn, index)
    causes: dict[int, int] = {}
    for index, effect in enumerate(ordered):
        if not effect.links.shows:
            continue
        nearby = range(max(0, index - _NEARBY), min(len(ordered), index + _NEARBY))
        same_call = by_call.get(effect.links.call or 0, [])[-_NEARBY:]
        standing = lasting.get(effect.evidence[-1].conn, index)
        suspects = [
            other
            for other in (*reversed(same_call), *reversed(nearby), standing)
            if _explains(ordered[other], effect) and _root(other, causes) != index
        ]
        if suspects:  # the latest error, or else the latest
            causes[index] = max(suspects, key=lambda at: ordered[at].severity is Severity.ERROR)
    for index, other in causes.items():
        cause, effect = ordered[other], ordered[index]
        message = effect.message.removesuffix(cause.links.note)
        ordered[index] = replace(effect, message=message, caused_by=Cause(cause.rule, cause.seq))
    return ordered


def _root(index: int, causes: dict[int, int]) -> int:
    while index in causes:
        index = causes[index]
    return index


def _explains(cause: Finding, effect: Finding) -> bool:
    symptoms = [symptom for symptom in effect.links.shows if symptom in cause.links.explains]
    too_slight = cause.severity is Severity.INFO and effect.severity is not Severity.INFO
    if not symptoms or too_slight or cause.rule == effect.rule:
        return False
    if cause.seq > effect.seq and Symptom.READY_EARLY in symptoms:
        return False  # the app had gone ready before anything else went wrong
    if cause.links.call and effect.links.call:
        return cause.links.call == effect.links.call
    first, last = cause.evidence[0], cause.evidence[-1]
    if last.conn != effect.evidence[-1].conn or first.seq > effect.evidence[-1].seq:
        return False
    return last.seq >= effect.evidence[0].seq or any(symptom in _LASTING for symptom in symptoms)
