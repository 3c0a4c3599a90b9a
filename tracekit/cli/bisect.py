import os
from pathlib import Path

import click

from tracekit.bisect.recorded import RefusedCall, refused_call
from tracekit.bisect.run import Bisection, bisect
from tracekit.bisect.script import script
from tracekit.bisect.service import MOST_ATTEMPTS, Service
from tracekit.cli import options
from tracekit.cli.output import print_json, say
from tracekit.errors import TracekitError
from tracekit.query.selection import Selection
from tracekit.text import counted, plain
from tracekit.trace.source import open_source

_EXIT_CODES = {"found": 1, "not reproduced": 0, "nothing accepted": 1}
_WORDS = {
    "found": "The service accepts the call without {}.",
    "not reproduced": "The refusal did not come again: the service {}.",
    "nothing accepted": (
        "Nothing that could be removed is the cause: even a setup with only the model is refused. "
        "Check the model's name, your access to it, and whether it needs a setting that is missing."
    ),
    "unsteady": "The refusal comes and goes for the same request, so no part of it can be blamed.",
    "out of attempts": f"The search stopped at {MOST_ATTEMPTS} connections, unfinished.",
}


@click.command("bisect")
@click.argument("trace")
@click.option("--yes", "-y", is_flag=True, help="Connect without asking first.")
@click.option(
    "--out",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write a Python script that shows the refusal, for a bug report.",
)
@options.output_format()
@options.traces
def command(trace: str, yes: bool, out: Path | None, output: str, traces: Selection) -> None:
    """Find the smallest part of a refused call that the service still refuses.

    It connects to the real service, with your own key and SDK variables, and sends the trace's
    setup and early frames with parts left out. Text and audio are placeholders, and no tool runs.

    \b
    Example:
      tracekit bisect 431c3cda --out refused.py
    """
    source = open_source(traces.one(trace))
    call = refused_call(source)
    if out:
        _check_writable(out, source.path)
    service = Service(call.model, say)
    _announce(call, service)
    if not (yes or _agreed()):
        raise TracekitError("nothing was sent; answer yes, or give --yes")
    found = bisect(call, service, say)
    if output == "json":
        print_json(_as_json(found))
    else:
        _print(found, call)
    if out and found.smallest:
        text = script(call.model, service.api_version, found.smallest, found.refusal, service.wait)
        out.write_text(text, encoding="utf-8")
        say(f"Wrote {out}, which shows the refusal and needs only google-genai.")
    elif out:
        say(f"{out} was not written, since there is no refusal to show.")
    raise SystemExit(1 if found.faults else _EXIT_CODES.get(found.outcome, 2))


def _check_writable(out: Path, trace: Path) -> None:
    """Before any quota is spent."""
    if out.exists() and out.samefile(trace):
        raise TracekitError(f"{out}: --out would overwrite the trace")
    if not os.access(out if out.exists() else out.parent, os.W_OK):
        raise TracekitError(f"{out}: cannot write there")


def _announce(call: RefusedCall, service: Service) -> None:
    say(f"{call.model} refused this call: {call.refusal}")
    if call.vertex and not service.is_vertex:
        say("That call went to Vertex AI. To go there again, set GOOGLE_GENAI_USE_VERTEXAI=true.")
    say(
        f"bisect will connect to {service.host} with your credentials, at most {MOST_ATTEMPTS} "
        "times, which may be billed. It sends the call's settings and its tools' names and "
        "schemas, with placeholders for all text and audio."
    )


def _agreed() -> bool:
    try:
        return click.confirm("Connect?", err=True)
    except click.Abort:
        return False


def _as_json(found: Bisection) -> dict[str, object]:
    return {
        "culprits": found.culprits,
        "attempts": found.attempts,
        "outcome": found.outcome,
        "refusal": found.refusal and found.refusal._asdict(),
        "faults": [[culprit._asdict() for culprit in fault] for fault in found.faults],
    }


def _print(found: Bisection, call: RefusedCall) -> None:
    for fault in found.faults:
        click.secho("Refused only together:" if len(fault) > 1 else "Refused:", bold=True)
        for path, tool in fault:
            click.echo("  " + plain(path + (f"   in the tool {tool}" if tool else ""), 1000))
    if found.outcome == "not reproduced":
        answer = f"now answers {found.refusal}" if found.refusal else "accepted the call"
        click.echo(plain(_WORDS[found.outcome].format(answer), 1000))
        for what in call.left_out:
            click.echo(f"It was sent without {what}.")
        click.echo("The cause may have passed, or lie in the text or audio that was replaced.")
    else:
        click.echo(_WORDS[found.outcome].format("these" if found.culprits[1:] else "this"))
        click.echo(plain(f"Its answer was {found.refusal}", 1000))
    click.secho(counted(found.attempts, "connection"), dim=True)
