import click

from tracekit.cli import options
from tracekit.cli.output import print_json, say
from tracekit.trace import keys
from tracekit.trace.format.sealing import public_seal_key


@click.command("keygen")
@click.option(
    "--env",
    is_flag=True,
    help="Print your secret recording keys as variables, for a container.",
)
@options.output_format()
def command(env: bool, output: str) -> None:
    """Make any keys that are missing, and print the public ones. No key is ever replaced.

    \b
    Example:
      tracekit keygen
    """
    own, seal = keys.Keys.load(), keys.ensure_key("seal")
    public = {
        "seal": keys.key_text("seal-public", public_seal_key(seal)),
        "signing": keys.key_text("signing-public", keys.public_signing_key(own.signing)),
    }
    if env:
        variables = {
            "TRACEKIT_DIGEST_KEY": keys.key_text("digest", own.digest),
            "TRACEKIT_SIGNING_KEY": keys.key_text("signing", own.signing),
        }
        lines = (f"{name}={value}" for name, value in variables.items())
        print_json(variables) if output == "json" else click.echo("\n".join(lines))
    elif output == "json":
        print_json({"seal_to": public["seal"], "trust": public["signing"], "home": keys.home()})
    else:
        click.echo(f"To seal traces to you (seal_to=, --seal-to):\n  {public['seal']}")
        click.echo(f"To verify your traces elsewhere (--trust):\n  {public['signing']}")
        say(f"Private keys are in {keys.home()}. Back up seal.key: nothing else opens the seals.")
