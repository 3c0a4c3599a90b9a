from importlib.resources import files

import click


@click.command("skill")
def command() -> None:
    """Print a one-page SKILL.md that teaches a coding agent to find, fix and prove a fault.

    \b
    Example:
      tracekit skill
    """
    click.echo(files("tracekit.why").joinpath("SKILL.md").read_text(encoding="utf-8"), nl=False)
