"""Where a client that runs unseen types and prints."""

import io
import os
import tempfile
from contextlib import suppress

_OUTPUT_BYTES, _OUTPUT_LINES = 8192, 12
_OUR_DOING = "Both GOOGLE_API_KEY and GEMINI_API_KEY are set"  # say Google's SDKs
_END_OF_INPUT = b"\x04"


class Console:
    """Its input is a terminal, which some clients insist on. Its output is a file."""

    def __init__(self) -> None:
        self._keyboard, self.terminal = os.openpty()
        os.set_blocking(self._keyboard, False)
        self.log = tempfile.TemporaryFile()  # noqa: SIM115 (see `close`)

    def close(self) -> None:
        os.close(self._keyboard)
        os.close(self.terminal)
        self.log.close()

    def end_input(self) -> None:
        """As Ctrl-D does."""
        with suppress(OSError):
            os.write(self._keyboard, _END_OF_INPUT)

    def last_output(self) -> str:
        size = os.fstat(self.log.fileno()).st_size
        last = os.pread(self.log.fileno(), _OUTPUT_BYTES, max(0, size - _OUTPUT_BYTES))
        lines = last.decode(errors="replace").strip().splitlines()
        return "\n".join([line for line in lines if _OUR_DOING not in line][-_OUTPUT_LINES:])


class Stdin(io.TextIOWrapper):
    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]
        """In Python, so that the clock can see that a thread only waits here."""
        return super().readline(size)
