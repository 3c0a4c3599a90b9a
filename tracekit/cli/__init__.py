"""The `tracekit` command. Each subcommand is a module that loads only when it is run."""

import io
import os
import sys
from importlib import import_module

import click

from tracekit._version import __version__
from tracekit.errors import TracekitError
from tracekit.text import plain

COMMANDS = {
    "Test your app with no key": {
        "test": "Run your app against a local model and a simulated caller",
        "explore": "Search the orders of events for one that breaks your app",
        "replay": "Play a recorded call to your app, and say whether its faults are gone",
        "serve": "Run a Live server on this machine, to develop with no key",
        "demo": "Find the faults of a few small apps, with no setup",
    },
    "Find out why a call went wrong": {
        "why": "Explain a bad call: how it ended, the likeliest causes, where the time went",
        "check": "List the faults in traces, each with its line and its fix",
        "view": "Step through a trace in the debugger",
        "show": "Print a trace, or the state at one step",
        "diff": "Show where two traces part ways",
        "explain": "Say what a pasted error means, when there is no trace yet",
        "bisect": "Ask the service which part of a refused call it objects to",
        "rules": "Explain the rules",
        "skill": "Print a SKILL.md that teaches a coding agent to find and fix a fault",
    },
    "Record calls": {
        "record": "Run a command and record its Live calls",
        "proxy": "Record any client through a reverse proxy",
        "import": "Turn logs and HAR files into redacted traces",
        "ls": "List traces",
        "export": "Write a web page, a trace, Parquet, Perfetto, OTLP or WAV",
    },
    "Watch production": {
        "ship": "Upload finished traces to a bucket or a folder",
        "triage": "Group many calls' faults by cause, and say whether a release is worse",
        "sql": "Query all traces with DuckDB",
        "compare": "Compare models, or any tag, side by side",
        "index": "Bring the SQL index up to date",
        "prune": "Delete old calls, or erase one customer's",
        "verify": "Check hash chains and signatures",
        "keygen": "Make keys for sealing, or for containers",
    },
}
_NAMES = [name for group in COMMANDS.values() for name in group]


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return _NAMES

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _NAMES:
            return None
        module = import_module(f"tracekit.cli.{'import_' if cmd_name == 'import' else cmd_name}")
        command: click.Command = module.command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(8), job) for name, job in commands.items()])

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # as in `tracekit show | head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(141)
        except KeyboardInterrupt:
            ctx.exit(130)
        except TracekitError as error:
            complain(error)
        except OSError as error:
            complain(f"{error.filename}: {error.strerror}" if error.filename else error)
        raise SystemExit(2)


def complain(problem: object) -> None:
    click.echo(f"tracekit: {plain(str(problem))}", err=True)
    for note in getattr(problem, "__notes__", ()):
        click.echo(f"  {plain(note, 1000)}", err=True)


@click.group(
    "tracekit",
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="tracekit")
def main() -> None:
    """Test, record and debug Gemini Live voice agents.

    \b
      tracekit test -- python main.py    call your app and find its faults, with no key
      tracekit why                       explain the latest call that went wrong
      tracekit demo                      see it work on a sample app

    Exit codes: 0 fine, 1 a finding or a failure, 2 could not do the job.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
