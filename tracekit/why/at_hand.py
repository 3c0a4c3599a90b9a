"""Finds a healthy call to compare with, among those at hand."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from tracekit.errors import TracekitError
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event
from tracekit.settings import Settings
from tracekit.trace import folder
from tracekit.trace.source import Source, open_source
from tracekit.why.differences import changed_fields
from tracekit.why.explanation import is_healthy
from tracekit.why.story import Story, digests_match, hashed_fields

_MOST_LOOKED_AT = 24  # of which only the setup is read
_MOST_READ = 12
_OPENING = 8  # events among which the setup is expected


def most_similar_healthy(story: Story, folders: Iterable[Path], settings: Settings) -> Story | None:
    """By the setup, among the calls nearest in time that have its model or one of its tools."""
    for source in islice(_candidates(story, folders), _MOST_READ) if story.setup else ():
        with suppress(TracekitError, OSError):
            if is_healthy(other := Story.read(source, settings)) and other.turns.all[0].first:
                return other
    return None


def _candidates(story: Story, folders: Iterable[Path]) -> Iterator[Source]:
    """The most similar first. One with the very same setup is given before the rest are opened."""
    scored = []
    for path in islice(_neighbours(story.source.path, folders), _MOST_LOOKED_AT):
        try:
            source = open_source(path)
            distance = _distance(story, source)
        except (TracekitError, OSError):
            continue
        if distance == 0:
            yield source
        elif distance:
            scored.append((distance, source))
    yield from (source for _, source in sorted(scored, key=lambda pair: pair[0]))


def _neighbours(path: Path, folders: Iterable[Path]) -> Iterator[Path]:
    """A trace's name starts with its time, so those that sort near it are near in time."""
    own = path.parent.resolve() / path.name
    places = {place.resolve(): place for place in folders}
    paths = {real / name: place / name for real, place in places.items() for name in _names(place)}
    ordered = sorted({*paths, own}, key=lambda one: (one.name, one))
    here = ordered.index(own)
    nearest = sorted(range(len(ordered)), key=lambda at: abs(at - here))
    return (paths[ordered[at]] for at in nearest[1:])


def _names(place: Path) -> Iterator[str]:
    """Not of its subfolders: a log may lie in someone's home folder."""
    with suppress(OSError):
        yield from filter(folder.is_named_like_a_trace, (one.name for one in place.iterdir()))


def _distance(story: Story, source: Source) -> int | None:
    """How many settings differ. None if it is a copy of this call, or seems another app's."""
    if source.trace_id == story.source.trace_id:
        return None
    opening = islice(source.events_and_runs(), _OPENING)
    setup = next((e for e in opening if isinstance(e, Event) and e.kind == p.Setup.kind), None)
    if setup is None or story.setup is None or not isinstance(part := setup.parts[0], p.Setup):
        return None
    ours, theirs = ({tool.name for tool in one.declarations} for one in (story.setup.part, part))
    if not (ours & theirs or (story.setup.part.model == part.model and not (ours and theirs))):
        return None
    fields = hashed_fields(source, setup)
    return len([*changed_fields(story.fields, fields, digests_match(story.source, source))])
