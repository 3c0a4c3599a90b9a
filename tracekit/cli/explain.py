import sys
import textwrap

import click

from tracekit.analysis.pasted_error import LONGEST, Found, find_error
from tracekit.cli import options
from tracekit.cli.output import print_json
from tracekit.errors import TracekitError

_RECORD = "tracekit record -- python app.py"
_RECORD_ANY = "tracekit record --proxy -- node app.js"


@click.command("explain")
@click.argument("text", nargs=-1, metavar="[TEXT]")
@options.output_format()
def command(text: tuple[str, ...], output: str) -> None:
    """Say what a close line, traceback or framework log means, and what to do about it.

    With no TEXT, it reads standard input. Nothing is stored or sent anywhere.

    \b
    Example:
      tracekit explain "received 1008 (policy violation) BidiGenerateContent session not found"
    """
    found = find_error(_from_stdin() if text in ((), ("-",)) else " ".join(text))
    if found is None:
        raise TracekitError(
            "this text has no close code or error that tracekit knows. Record the next call with "
            f"`{_RECORD}`, or `{_RECORD_ANY}` for another language, and run `tracekit why`"
        )
    if output == "json":
        causes = [{"cause": c.what, "tell": c.tell, "fix": c.fix} for c in found.reason.causes]
        meaning = found.reason.meaning
        print_json({"code": found.code, "meaning": meaning, "causes": causes, "record": _RECORD})
    else:
        _print(found)


def _from_stdin() -> str:
    if sys.stdin.isatty():
        click.echo("Paste the error, then press Ctrl-D.", err=True)
    pasted = sys.stdin.buffer.read(LONGEST + 1)
    if len(pasted) > LONGEST:
        raise TracekitError(f"the text is over {LONGEST >> 20} MiB; give the part around the error")
    return pasted.decode("utf-8-sig", "replace")


def _print(found: Found) -> None:
    causes = found.reason.causes
    code = f"Close code {found.code}. " if found.code else ""
    click.secho(_filled("", code + found.reason.meaning), bold=True)
    click.echo("\nKnown causes, the likeliest first:" if len(causes) > 1 else "\nThe cause:")
    for number, cause in enumerate(causes, 1):
        click.secho("\n" + _filled(f"{number}. ", cause.what), bold=True)
        click.echo(_filled("   how to tell: ", cause.tell))
        click.echo(_filled("   fix: ", cause.fix))
    click.echo("\nTo be sure, record the next one, and ask why:")
    click.echo(f"  {_RECORD}    # or: {_RECORD_ANY}\n  tracekit why")


def _filled(label: str, text: str) -> str:
    return textwrap.fill(
        text, 100, initial_indent=label, subsequent_indent=" " * len(label), break_on_hyphens=False
    )
