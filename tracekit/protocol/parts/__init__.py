"""One class for each thing that a frame or a signal can say.

`kind` is the word for it in a trace's `event` field, in SQL and in breakpoints.
"""

from tracekit.protocol.parts.base import Part as Part
from tracekit.protocol.parts.caller import *  # noqa: F403
from tracekit.protocol.parts.client import *  # noqa: F403
from tracekit.protocol.parts.server import *  # noqa: F403
from tracekit.protocol.parts.signals import *  # noqa: F403
