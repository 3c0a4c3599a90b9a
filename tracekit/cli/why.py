import shlex
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import click

from tracekit.analysis.batch import no_cycle_collection
from tracekit.analysis.run import validate
from tracekit.bucket.cache import place_of
from tracekit.cli import complain, options
from tracekit.cli.output import print_json, say
from tracekit.cli.paths import Batch, nothing_in
from tracekit.cli.progress import Shown
from tracekit.errors import TracekitError
from tracekit.lifecycle.outcome import Outcome
from tracekit.query.selection import Selection
from tracekit.rules.engine.finding import Severity
from tracekit.settings import Settings, load_settings
from tracekit.text import counted, plain
from tracekit.trace import conversation
from tracekit.trace.source import open_source
from tracekit.trace.writers import writer_is_alive
from tracekit.why import screen
from tracekit.why.at_hand import most_similar_healthy
from tracekit.why.explanation import Explanation, as_json, explain
from tracekit.why.story import Story

_MOST_SEARCHED = 200  # calls; further back than that, --outcome uses the index
_FAULTS: dict[Severity | None, str] = {
    Severity.ERROR: " with an error",
    Severity.WARNING: " with a warning",
}


@click.command("why")
@click.argument("trace", required=False, metavar="[TRACE]")
@click.option(
    "--against",
    metavar="TRACE",
    help="A healthy call to compare it with. [default: the most similar one at hand]",
)
@options.output_format()
@options.filtered_traces
def command(trace: str | None, against: str | None, output: str, traces: Selection) -> None:
    """Explain a bad call: how it ended, the likeliest causes, where the time went, and its setup.

    With no TRACE, or with a folder, it takes the latest call that ended badly. It exits 0 whatever
    it finds: `check` is for builds.

    \b
    Examples:
      tracekit why samples/traces/naive-invoice.jsonl
      tracekit why samples/traces/naive-refund.jsonl --against samples/traces/correct-refund.jsonl
    """
    settings = load_settings()
    validate(settings)
    with no_cycle_collection():
        story = _latest_bad(Batch([trace] if trace else [], traces), settings)
        if against is None:
            healthy = most_similar_healthy(
                story, {story.source.path.parent, traces.folder}, settings
            )
        else:
            healthy = Story.read(open_source(Selection(traces.place).one(against)), settings)
        explanation = explain(story, healthy, chosen=against is not None)
    next_command = _next(explanation)
    if output == "json":
        print_json(as_json(explanation, next_command))
        return
    for text, style in screen.lines(explanation, next_command):
        click.secho(text, bold=style == "bold" or None, dim=style == "dim" or None)


def _latest_bad(batch: Batch, settings: Settings) -> Story:
    """Or else the latest with the worst kind of finding, or else the latest."""
    if batch.problems:
        raise SystemExit(2)
    with Shown() as shown:
        paths = sorted(batch.selection.paths(shown), key=_started, reverse=True)
    if len(paths) == 1:
        return _read(batch.selection, paths[0], settings)
    latest: dict[Severity | None, Story] = {}  # by its worst finding
    for path in paths[:_MOST_SEARCHED]:
        try:
            story = _read(batch.selection, path, settings)
        except TracekitError as error:
            complain(error)
            continue
        if _is_running(story):
            latest.setdefault(None, story)
        elif story.analysis.outcome() is not Outcome.COMPLETED:
            return story
        else:
            latest.setdefault(_worst_fault(story), story)
    if not latest:
        raise TracekitError("there is no trace to read" if paths else nothing_in(batch.selection))
    worst = next((one for one in _FAULTS if one in latest), None)
    searched = counted(min(len(paths), _MOST_SEARCHED), "call")
    say(f"None of the latest {searched} ended badly. This is the latest{_FAULTS.get(worst, '')}.")
    return latest[worst]


def _read(selection: Selection, path: str, settings: Settings) -> Story:
    return Story.read(open_source(selection.local([path])[0]), settings)


def _worst_fault(story: Story) -> Severity | None:
    found = {one.severity for one in story.analysis.report().findings}
    return next((one for one in _FAULTS if one in found), None)


def _is_running(story: Story) -> bool:
    cut_off = story.analysis.outcome() is Outcome.CUT_OFF
    return cut_off and bool(writer_is_alive([*conversation.files(story.source.path)][-1]))


def _started(path: str) -> float:
    """From a trace's name, or else when its file was last written."""
    with suppress(ValueError):
        return datetime.strptime(Path(path).name[:16] + "Z", "%Y%m%dT%H%M%S-%z").timestamp()
    with suppress(OSError):
        return Path(path).stat().st_mtime
    return 0.0


def _next(explanation: Explanation) -> str:
    story = explanation.story
    path = story.source.path
    by_id = story.source.trace_id in path.name and path.parent == place_of(None)
    name = (
        story.name
        if by_id
        else plain(shlex.quote(f"./{path}" if str(path)[0] == "-" else str(path)))
    )
    first = next(iter(explanation.suspects), None)
    if first and "tracekit bisect" in (first.help or ""):
        return f"tracekit bisect {name}"
    return f"tracekit view {name}" + (f" --at {first.seq}" if first and first.seq else "")
