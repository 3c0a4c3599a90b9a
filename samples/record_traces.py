"""Records the demo's synthetic calls again, into samples/traces."""

import asyncio
import os
import tempfile
from pathlib import Path

from tracekit.capture.recorder import writer
from tracekit.demo.calls import record


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TRACEKIT_HOME"] = scratch
        traces = asyncio.run(record(Path(scratch)))
        writer.flush()
        for sample in (Path(__file__).parent / "traces").glob("*.jsonl"):
            sample.write_bytes(traces[sample.stem].read_bytes())


if __name__ == "__main__":
    main()
