"""`python -m tracekit.suite`, where `--client` is the reference agent unless you name another."""

from tracekit.suite.command import main

if __name__ == "__main__":
    main(default_map={"client": "samples.suite.client:client"})
