"""Every breakpoint that a trace offers, with the indexes at which it stops."""

from collections import defaultdict
from collections.abc import Sequence

from tracekit.protocol.event import Event
from tracekit.tui.model.stops import Breakpoint, ScanWithStops


def offered(scan: ScanWithStops) -> dict[Breakpoint, Sequence[int]]:
    rules: defaultdict[str, list[int]] = defaultdict(list)
    for finding in scan.findings:
        rules[finding.rule].append(scan.timeline.index_of(finding.seq))
    calls: defaultdict[str, set[int]] = defaultdict(set)
    for call in scan.analysis.state.calls:
        moments = (scan.timeline.index_of(one.seq) for one in call if isinstance(one, Event))
        calls[call.label].update(moments, scan.stops.call_ids.get(call.id or "", ()))
    groups = {
        "rule": rules.items(),
        "field": scan.stops.fields.items(),
        "kind": scan.stops.kinds.items(),
        "call": [(label, sorted(indexes)) for label, indexes in calls.items()],
    }
    return {Breakpoint(on, name): places for on, group in groups.items() for name, places in group}
